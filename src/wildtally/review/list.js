// The queue of images. A row is its tick, its name, its whole name and a note.
export default {
  template: `<div class="list">
    <div v-if="before" class="entry more" @click="$emit('shift', -1)">{{ before }} earlier</div>
    <div v-for="([tick, name, whole, note], number) in rows" :class="['entry', { current: number === current }]"
        :title="whole" @click="$emit('choose', number)">
      <div class="tick">{{ tick }}</div><div class="name">{{ name }}</div><div class="note">{{ note }}</div>
    </div>
    <div v-if="after" class="entry more" @click="$emit('shift', 1)">{{ after }} more</div>
  </div>`,
  props: { rows: Array, current: Number, before: String, after: String },
  watch: {
    current() {
      this.$nextTick(() => this.$el.querySelector(".current")?.scrollIntoView({ block: "nearest" }));
    },
    before() {
      if (this.current < 0) this.$el.scrollTop = 0;
    },
  },
};

// Draws an image and its points, and tells Python of keys and clicks. It decides nothing.
// Leaflet's zoom is 0 where a pixel of the image is a pixel of the screen.
import { leaflet as L } from "nicegui-leaflet";

const TILE_PX = 512;
const REACH_PX = 3; // Beyond a point's edge, on the screen.
const MARGIN = 0.25; // Of the view, drawn beyond it.
const FIT_PADDING_PX = 18;
const MOST_ZOOM = 5;
const SIZES = [1, 1.5, 0.6];
const FILTERS = ["", "brightness(1.35) contrast(1.15)", "brightness(1.9) contrast(1.1)", "brightness(0.8) contrast(1.6)"];
const [DOUBTFUL, ADDED, ELSEWHERE, REMOVED] = [1, 2, 3, 4];
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const AT_POINTER = ["click", "add", "remove", "reclass"];
const CHECKING = ["check", "empty"];
const NO_MARKS = { marks: [], cell: 0, checked: [], chosen: [] };

const PIXELS = L.extend({}, L.CRS.Simple, { transformation: L.transformation(1, 0, 1, 0) });
const boundsOf = ([left, top, right, bottom]) => L.latLngBounds([top, left], [bottom, right]);
const boxOf = (bounds) => [bounds.getWest(), bounds.getSouth(), bounds.getEast(), bounds.getNorth()];
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
// The coarsest that is about as fine as the screen.
const levelAt = (zoom, image) => clamp(Math.floor(0.15 - zoom - Math.log2(window.devicePixelRatio)), 0, image.levels - 1);

export default {
  template: `<div class="viewer"><div ref="map" class="map"></div><div ref="cross" class="cross"></div>
    <div ref="band" class="band"></div><div ref="message" class="message"></div></div>`,
  props: { keys: Object, colours: Array, tiles: String, resourcePath: String },

  async mounted() {
    const sheet = Object.assign(document.createElement("link"), { rel: "stylesheet", href: `${this.resourcePath}/leaflet/leaflet.css` });
    await new Promise((onload) => document.head.append(Object.assign(sheet, { onload })));
    Object.assign(this, { image: null, found: NO_MARKS, pointer: null, size: 0, filter: 0, version: 0 });
    this.map = L.map(this.$refs.map, {
      crs: PIXELS, zoomSnap: 0, wheelPxPerZoomLevel: 70, wheelDebounceTime: 20, minZoom: -20, maxZoom: MOST_ZOOM,
      zoomControl: false, attributionControl: false, keyboard: false, boxZoom: false, doubleClickZoom: false, fadeAnimation: false,
    }).setView([0, 0], 0);
    this.canvas = document.createElement("canvas");
    this.overlay = L.svgOverlay(this.canvas, this.map.getBounds()).addTo(this.map);
    this.map.on("moveend", () => this.image && (this.draw(), this.tell("view")));
    this.map.on("mousemove", (event) => this.point(event.containerPoint));
    this.map.on("mouseout", () => this.point(null));
    this.map.on("click", ({ containerPoint, originalEvent }) => this.clicked(containerPoint, originalEvent.shiftKey ? "reclass" : "click"));
    this.map.on("contextmenu", ({ containerPoint }) => this.clicked(containerPoint, "remove"));
    this.$refs.map.addEventListener("mousedown", this.startBand, true);
    new ResizeObserver(() => this.map.invalidateSize()).observe(this.$el);
    document.addEventListener("keydown", this.onKey, true);
    this.$emit("act", { action: "start" });
  },

  methods: {
    show({ showing, image }) {
      this.layer?.remove();
      Object.assign(this, { showing, image: null, layer: null, found: NO_MARKS, isLoaded: false, isMarked: false });
      this.canvas.width = 0;
      this.say("");
      this.report();
      if (!image) return;
      this.map.stop();
      this.map.options.minZoom = this.fitZoom(image.extent) - 1;
      this.image = image;
    },

    goTo(box) {
      const zoom = this.fitZoom(box);
      this.isMarked = false;
      this.map.setView(boundsOf(box).getCenter(), zoom, { animate: false });
      if (!this.layer) this.addLayer();
      this.report();
    },

    mark(found) {
      Object.assign(this, { found, isMarked: true });
      this.draw();
      this.point(this.pointer, this.isKeyed);
      this.report();
    },

    reload(version) {
      this.version = version;
      if (this.layer) this.addLayer();
    },

    preload(images) {
      this.preloaded = images.filter((image) => !image.isSlow).flatMap((image) => {
        const [left, top, right, bottom] = image.window;
        const level = levelAt(this.fitZoom(image.window), image);
        const side = TILE_PX << level, pictures = [];
        for (let row = Math.floor(top / side); row * side < bottom; row++)
          for (let col = Math.floor(left / side); col * side < right; col++)
            pictures.push(Object.assign(new Image(), { src: this.address(image, level, col, row) }));
        return pictures;
      });
    },

    address(image, level, col, row) {
      return `${this.tiles}/${image.name}/${level}/${col}/${row}${this.showsHeat && image.hasHeat ? "?heat=1" : ""}`;
    },

    // The old tiles stay until the new ones are there, so that nothing flickers.
    addLayer() {
      const { image, layer: old } = this;
      const Tiles = L.TileLayer.extend({
        getTileUrl: ({ x, y, z }) => `${this.address(image, -z, x, y)}#${this.version}`,
        // Leaflet would take the nearest level, which blurs small animals away half of the time.
        _clampZoom: () => 0 - levelAt(this.map.getZoom(), image),
      });
      const layer = new Tiles("", {
        tileSize: TILE_PX, bounds: boundsOf(image.extent), noWrap: true, keepBuffer: 1, updateWhenZooming: false,
        minZoom: -20, maxZoom: MOST_ZOOM, minNativeZoom: 1 - image.levels, maxNativeZoom: 0,
      });
      layer.on("remove", () => old?.remove());
      layer.on("loading", () => { this.isLoaded = false; this.report(); });
      layer.on("load", () => { old?.remove(); this.isLoaded = layer === this.layer; this.report(); });
      layer.on("tileerror", async ({ tile }) => {
        if (layer !== this.layer) return;
        const answer = await fetch(tile.src).catch(() => null);
        const why = answer?.status === 422 ? await answer.text() : "";
        if (image === this.image) this.say(why || "Some of this image could not be loaded. Reload the page.");
      });
      this.layer = layer.addTo(this.map);
    },

    fitZoom([left, top, right, bottom]) {
      const room = this.map.getSize().subtract([2 * FIT_PADDING_PX, 2 * FIT_PADDING_PX]);
      return Math.min(Math.log2(Math.min(room.x / (right - left), room.y / (bottom - top))), MOST_ZOOM - 2);
    },

    say(problem) {
      this.problem = problem;
      this.$refs.message.textContent = problem || (this.isHidden ? "The points are hidden. H shows them." : "");
    },

    // For whoever drives the page from a script.
    report() {
      Object.assign(this.$el.dataset, {
        showing: this.showing, ready: Boolean(this.isLoaded && this.isMarked), marks: this.found.marks.length / 4,
        view: boxOf(this.map.getBounds()),
      });
    },

    tell(action, more = {}) {
      // Sent later, it would be a click that nobody saw being made.
      if (!window.socket.connected) return;
      const view = boxOf(this.map.getBounds());
      this.$emit("act", { action, showing: this.showing, view, scale: 2 ** this.map.getZoom(), ...more });
    },

    onKey(event) {
      const key = event.key === " " ? "space" : event.key.toLowerCase();
      if (event.target.matches("input")) {
        if (key === "escape" || key === "enter") setTimeout(() => event.target.blur());
        return;
      }
      const isShortcut = event.ctrlKey || event.metaKey;
      if ((isShortcut && key !== "z" && key !== "y") || (event.altKey && !event.getModifierState("AltGraph"))) return;
      if (document.querySelector(".help") && key !== "?") return;
      const action = key === "z" && event.shiftKey ? "redo" : this.keys[key];
      if (key in ARROWS) {
        const step = event.shiftKey ? 4 : 90;
        this.map.panBy(ARROWS[key].map((way) => way * step), { animate: false });
        this.point(this.map.getSize().divideBy(2), true);
      } else if (/^[1-9]$/.test(key)) this.tell("choose", { number: key - 1 });
      else if (!action) return;
      else if (!(event.repeat && [...AT_POINTER, ...CHECKING, "unusable"].includes(action))) this.press(action);
      event.preventDefault();
      event.stopPropagation();
    },

    press(action) {
      const local = {
        zoom_in: () => this.zoomBy(1),
        zoom_out: () => this.zoomBy(-1),
        fit: () => this.goTo(this.image.window),
        hide: () => { this.isHidden = !this.isHidden; this.say(this.problem); this.draw(); },
        size: () => { this.size = (this.size + 1) % SIZES.length; this.draw(); },
        heat: () => (this.image.hasHeat ? ((this.showsHeat = !this.showsHeat), this.addLayer()) : this.tell("heat")),
        brighten: () => { this.map.getPane("tilePane").style.filter = FILTERS[(this.filter = (this.filter + 1) % FILTERS.length)]; },
      }[action];
      if (local) return this.image && local();
      if (AT_POINTER.includes(action)) return this.pointer && this.clicked(this.pointer, action, this.isKeyed);
      // Nobody has checked an image that is not yet on the screen, or that is damaged.
      if (CHECKING.includes(action) && this.image) {
        if (this.problem) return this.tell("next");
        if (this.isHidden) return this.press("hide");
        if (!this.isLoaded || !this.isMarked) return;
      }
      this.tell(action);
    },

    zoomBy(steps) {
      this.map.setZoomAround(this.pointer ?? this.map.getSize().divideBy(2), this.map.getZoom() + steps);
    },

    clicked(place, action, isKeyed = false) {
      if (this.hasBanded) return;
      this.point(place, isKeyed);
      if (!this.image) return;
      if (this.isHidden) return this.press("hide");
      if (this.found.cell) return this.zoomBy(2);
      const { lng, lat } = this.map.containerPointToLatLng(place);
      this.tell(action, { at: [lng, lat], reach: this.reach() });
    },

    startBand(down) {
      this.hasBanded = false;
      if (!down.shiftKey || !this.image || this.isHidden || this.found.cell) return;
      const start = this.map.mouseEventToContainerPoint(down), style = this.$refs.band.style;
      const span = (event) => L.bounds(start, this.map.mouseEventToContainerPoint(event));
      const move = (event) => {
        const { min } = span(event), { x, y } = span(event).getSize();
        this.hasBanded ||= x + y > 12;
        if (this.hasBanded) style.cssText = `display:block;left:${min.x}px;top:${min.y}px;width:${x}px;height:${y}px`;
      };
      document.addEventListener("mousemove", move);
      document.addEventListener("mouseup", (event) => {
        document.removeEventListener("mousemove", move);
        style.cssText = "";
        const { min, max } = span(event);
        const box = boxOf(L.latLngBounds([min, max].map((corner) => this.map.containerPointToLatLng(corner))));
        if (this.hasBanded) this.tell("remove_within", { box });
        setTimeout(() => (this.hasBanded = false));
      }, { once: true });
    },

    // On the screen. Crowded points are drawn smaller, so that they do not hide the animals.
    radius() {
      const { x, y } = this.map.getSize();
      return SIZES[this.size] * clamp(Math.sqrt((x * y) / (this.found.marks.length / 4 + 1)) / 6, 2.5, 8);
    },

    reach() {
      return (this.radius() + REACH_PX) / 2 ** this.map.getZoom();
    },

    // The cursor shows what a click would do.
    point(place, isKeyed = false) {
      Object.assign(this, { pointer: place, isKeyed });
      const { marks, cell } = this.found;
      let isOnPoint = false;
      if (place && !cell && !this.isHidden) {
        const { lng, lat } = this.map.containerPointToLatLng(place), reach = this.reach();
        for (let at = 0; at < marks.length && !isOnPoint; at += 4)
          isOnPoint = marks[at + 3] < ELSEWHERE && Math.hypot(marks[at] - lng, marks[at + 1] - lat) <= reach;
      }
      this.$el.dataset.cursor = cell ? "zoom" : isOnPoint ? "remove" : "add";
      this.$refs.cross.style.display = isKeyed ? "block" : "none";
    },

    draw() {
      if (!this.image) return;
      const bounds = this.map.getBounds().pad(MARGIN), scale = 2 ** this.map.getZoom();
      const [left, top, right, bottom] = boxOf(bounds), density = window.devicePixelRatio;
      this.canvas.width = (right - left) * scale * density;
      this.canvas.height = (bottom - top) * scale * density;
      this.overlay.setBounds(bounds);
      const pen = this.canvas.getContext("2d");
      pen.scale(density, density);
      pen.lineJoin = "round";
      const place = (x, y) => [(x - left) * scale, (y - top) * scale];
      const frames = (boxes) => {
        const path = new Path2D();
        for (const [x, y, x2, y2] of boxes)
          if (x2 > left && x < right && y2 > top && y < bottom) path.rect(...place(x, y), (x2 - x) * scale, (y2 - y) * scale);
        return path;
      };
      this.drawGround(pen, place, frames, scale);
      if (this.isHidden) return;
      if (this.found.cell) this.drawDensity(pen, place, this.found.cell * scale);
      else this.drawPoints(pen, place);
    },

    drawGround(pen, place, frames, scale) {
      const { rings, extent, squares, flagged } = this.image;
      if (rings) {
        const ground = new Path2D(), rest = frames([extent]);
        for (const ring of rings) ring.forEach(([x, y], at) => ground[at ? "lineTo" : "moveTo"](...place(x, y)));
        rest.addPath(ground);
        paint(pen, rest, { fill: "#0007" });
        paint(pen, ground, { stroke: "#ffdc00", width: 1.5 });
      }
      if (this.isHidden) return;
      const isLarge = squares.length && (squares[0][2] - squares[0][0]) * scale > 60;
      if (isLarge) paint(pen, frames(squares), { stroke: "#fff6", width: 1 });
      paint(pen, frames(flagged), { stroke: "#ff8a2a", width: 1.5, dash: [7, 5] });
      paint(pen, frames(this.found.chosen), { stroke: "#fff", width: 2 });
      paint(pen, frames(this.found.checked), { fill: isLarge ? "#3ddc8426" : "#3ddc84cc", stroke: "#3ddc84", width: 2 });
    },

    drawDensity(pen, place, side) {
      const { marks } = this.found;
      let most = 1;
      for (let at = 3; at < marks.length; at += 4) most = Math.max(most, marks[at]);
      for (let at = 0; at < marks.length; at += 4) {
        pen.fillStyle = this.colours[marks[at + 2] % this.colours.length];
        pen.globalAlpha = 0.6 + 0.4 * (marks[at + 3] / most);
        const dot = side * (0.3 + 0.35 * (marks[at + 3] / most)), [x, y] = place(marks[at], marks[at + 1]);
        pen.fillRect(x + (side - dot) / 2, y + (side - dot) / 2, dot, dot);
      }
    },

    drawPoints(pen, place) {
      const { marks } = this.found, radius = this.radius(), width = radius > 4 ? 2.5 : 1.2;
      for (let at = 0; at < marks.length; at += 4) {
        const [x, y] = place(marks[at], marks[at + 1]), kind = marks[at + 2], origin = marks[at + 3];
        const colour = { [ELSEWHERE]: "#c8c8c8", [REMOVED]: "#ff5252" }[origin] ?? this.colours[kind % this.colours.length];
        const path = origin === REMOVED ? cross(x, y, radius * 0.6) : shape(kind, x, y, origin === ADDED || origin === ELSEWHERE ? radius * 0.8 : radius);
        const dash = origin === DOUBTFUL && radius > 4 ? [radius * 0.5, radius * 0.35] : [];
        paint(pen, path, { stroke: "#000c", width: width + 2 });
        paint(pen, path, { stroke: colour, width, dash, fill: (origin === ADDED || radius <= 4) && colour });
      }
    },
  },
};

function paint(pen, path, { fill, stroke, width, dash = [] }) {
  if (fill) Object.assign(pen, { fillStyle: fill }).fill(path, "evenodd");
  if (!stroke) return;
  pen.setLineDash(dash);
  Object.assign(pen, { strokeStyle: stroke, lineWidth: width }).stroke(path);
}

// A circle, a square, a triangle or a diamond.
function shape(kind, x, y, radius) {
  const path = new Path2D(), [corners, turn] = [[0, 0], [4, 0.5], [3, 0], [4, 0]][kind % 4];
  if (!corners) path.arc(x, y, radius, 0, 2 * Math.PI);
  for (let corner = 0; corner < corners; corner++) {
    const angle = (2 * Math.PI * (corner + turn)) / corners;
    path.lineTo(x + 1.25 * radius * Math.sin(angle), y - 1.25 * radius * Math.cos(angle));
  }
  path.closePath();
  return path;
}

function cross(x, y, arm) {
  return new Path2D(`M${x - arm} ${y - arm}l${2 * arm} ${2 * arm}m0 ${-2 * arm}l${-2 * arm} ${2 * arm}`);
}

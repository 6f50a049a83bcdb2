"""The folder through which a step gives ranks their work, and hears how it goes."""

from dataclasses import asdict, dataclass, replace

from pydantic import TypeAdapter
from safetensors.torch import load_file, save_file

from wildtally.datasets.samples import SplitData
from wildtally.models.card import Card
from wildtally.progress import Event
from wildtally.storage.files import whole, write_text
from wildtally.storage.journals import append_entry, read_entries
from wildtally.storage.places import Place, S3Path
from wildtally.storage.transfers import on_disk
from wildtally.tasks.choosing import task_for
from wildtally.tasks.lesson import Lesson
from wildtally.training.record import Epoch, snapshot

_DATA, _CARD, _REPORTS = "data", "card.json", "reports.jsonl"
_FIRST, _BEST = "first.safetensors", "best.safetensors"


@dataclass(frozen=True)
class Job:
    folder: Place

    def set(self, data: SplitData, lesson: Lesson) -> None:
        """The ranks are given their first weights, so that none of them downloads any."""
        study = data.dataset.study
        model = study.model.model_copy(update={"pretrained": False})
        dataset = replace(data.dataset, study=study.model_copy(update={"model": model}))
        with whole(self.folder / _DATA) as draft:
            replace(data, dataset=dataset).save(draft)
        write_text(self.folder / _CARD, lesson.card.model_dump_json())
        self._save(lesson, _FIRST)
        write_text(self.folder / _REPORTS, "")

    def take(self) -> tuple[Lesson, int]:
        """The lesson, and its seed."""
        with on_disk(self.folder / _DATA) as folder:
            data = SplitData.load(folder)
        card: Card = TypeAdapter(Card).validate_json((self.folder / _CARD).read_bytes())
        lesson = task_for(data).lesson(card)
        self._load(lesson, _FIRST)
        return lesson, data.dataset.study.seed

    def report(self, news: Event | Epoch) -> None:
        is_passing = isinstance(news, Event) and news.kind == "progress"
        # A progress bar is not worth a request twice a second.
        if not (is_passing and isinstance(self.folder, S3Path)):
            append_entry(self.folder / _REPORTS, asdict(news))

    def reports(self, after_bytes: int) -> tuple[list[Event | Epoch], int]:
        """The new reports, and where they end."""
        entries, end = read_entries(self.folder / _REPORTS, after_bytes)
        return [Epoch(**it) if "epoch" in it else Event(**it) for it in entries], end

    def complain(self, rank: int, message: str) -> None:
        write_text(self.folder / f"error-{rank}.txt", message)

    def complaints(self) -> list[str]:
        names = sorted(it.name for it in self.folder.iterdir() if it.name.startswith("error-"))
        return [(self.folder / name).read_bytes().decode() for name in names]

    def hand_in(self, lesson: Lesson) -> None:
        self._save(lesson, _BEST)

    def collect(self, lesson: Lesson) -> None:
        self._load(lesson, _BEST)

    def _save(self, lesson: Lesson, name: str) -> None:
        with whole(self.folder / name) as draft:
            save_file(snapshot(lesson.network.state_dict()), draft)

    def _load(self, lesson: Lesson, name: str) -> None:
        with on_disk(self.folder / name) as file:
            lesson.network.load_state_dict(load_file(file))

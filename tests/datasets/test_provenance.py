from types import SimpleNamespace

from wildtally.datasets.provenance import Provenance


def block(i, scene="2025"):
    key = f"block:EPSG:32721:4650:{i}"
    return SimpleNamespace(key=key, group=key, picture=scene)


def trained_on(samples, data_digest, earlier=None):
    return Provenance.of(samples, fit_digest="fit", data_digest=data_digest, earlier=earlier)


def test_the_same_ground_is_known_in_a_later_scene_and_is_written_otherwise_for_other_data():
    provenance = trained_on([block(1)], "a")
    later = [block(1, "2026"), block(2, "2026"), block(2)]
    assert provenance.unseen(later, ["b", "a"]) == later[1:]
    assert provenance.samples.keys().isdisjoint(trained_on([block(1)], "b").samples)


def test_without_the_key_a_scene_that_was_trained_on_is_wholly_seen():
    samples = [block(2), block(3, "2026")]
    assert trained_on([block(1)], "a").unseen(samples, ["b"]) == samples[1:]


def test_fine_tuning_conceals_and_remembers_what_an_earlier_release_wrote_plainly():
    key, samples = block(1).key, [block(i) for i in range(1, 5)]
    old = Provenance(format=1, fit_digest="fit", samples={key: "2025"}, groups=[key, "Bird Island"])
    assert old.unseen(samples, []) == samples[1:]
    tuned = trained_on([block(3)], "b", trained_on([block(2)], "a", old))
    assert tuned.unseen(samples, ["a", "b"]) == samples[3:]
    assert not any(word in tuned.model_dump_json() for word in ("EPSG", "Island"))

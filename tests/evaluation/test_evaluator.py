import itertools
import json
import random

import keras
import numpy as np
import pytest

from gsgan_keras import files
from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import (
    Evaluator,
    evaluate,
    is_statistics_file,
    load_feature_net,
    require_same_protocol,
)
from gsgan_keras.evaluation.images import Subset


@pytest.fixture
def real(fashion):
    return fashion[0][:300]


@pytest.fixture
def fake(fashion):
    return fashion[0][300:500]


def test_scores_are_json_with_their_protocol(net, real, fake):
    scores = evaluate(real, fake, feature_net=net)
    assert json.loads(json.dumps(scores, allow_nan=False)) == scores
    assert list(scores) == ["fid", "is", "kid", "precision", "recall", "protocol"]
    expected = {"network": "keras", "resize": "bilinear to 14x14", "precision": "float32"}
    expected |= {"image_size": [28, 28], "real_count": 300, "fake_count": 200}
    assert scores["protocol"].items() >= expected.items()
    assert "With 200 images" in scores["protocol"]["warning"]


def test_two_images_give_finite_scores_and_say_they_are_biased(net, real, fake):
    scores = evaluate(real[:2], fake[:2], feature_net=net)
    assert "biased" in scores.pop("protocol")["warning"]
    assert np.isfinite(list(scores.values())).all()


def test_the_published_count_has_no_warning():
    images = np.random.RandomState(0).randint(0, 256, (50_001, 1, 1, 3), dtype="uint8")
    net = load_feature_net(keras.Sequential([keras.Input((1, 1, 3)), keras.layers.Flatten()]))
    net.batch_size = 10_000
    protocol = evaluate(images, images, feature_net=net, metrics="fid")["protocol"]
    assert protocol["real_count"] == protocol["fake_count"] == 50_000 and "warning" not in protocol


def test_the_score_rises_with_noise_and_dropped_classes(net, fashion):
    images, labels = fashion[0][1000:], fashion[1][1000:]
    evaluator = Evaluator(fashion[0][:1000], feature_net=net, metrics=["fid", "recall"], count=1000)
    noise = np.random.RandomState(0).randn(1000, 28, 28, 1)
    noisy = [(images[:1000] + sigma * noise).clip(0, 255).astype("uint8") for sigma in (0, 30, 90)]
    for ladder in (noisy, [images[labels < kept] for kept in (10, 5, 2)]):
        scores = [evaluator.score(rung) for rung in ladder]
        assert scores[0]["fid"] < scores[1]["fid"] < scores[2]["fid"]
    assert scores[0]["recall"] > max(scores[1]["recall"], scores[2]["recall"])


def test_a_subset_of_a_sorted_memory_map_covers_every_class(net, fashion, tmp_path):
    images, labels = fashion
    np.save(tmp_path / "sorted.npy", images[np.argsort(labels)])
    by_class = np.load(tmp_path / "sorted.npy", mmap_mode="r")
    options = {"feature_net": net, "metrics": ["fid"], "count": 500}
    first_class = evaluate(np.array(by_class[:500]), images, **options)["fid"]
    assert evaluate(by_class, images, **options)["fid"] < first_class / 10
    assert evaluate(images, by_class, **options)["fid"] < first_class / 10


def test_a_stream_scores_like_an_array_whatever_its_batches(net, real, fake):
    def refill_one_buffer():
        buffer = np.empty_like(fake[:25])
        for batch in np.split(fake, 8):
            buffer[:] = batch
            yield buffer

    evaluator = Evaluator(real, feature_net=net, count=200)
    expected = evaluator.score(fake)
    assert evaluator.score(np.split(fake, [0, 1, 70, 71])) == expected
    assert evaluator.score(refill_one_buffer()) == expected
    assert evaluator.score(itertools.cycle(np.split(fake, [90]))) == expected


def test_progress_counts_both_sides(net, real, fake):
    calls = []
    evaluate(real, fake, feature_net=net, progress=lambda *call: calls.append(call))
    assert {("generated images", 200, 200), ("real images", 300, 300)} <= set(calls)


def test_real_features_are_cached_by_content(net, real, fake, images_seen):
    first = evaluate(real, fake, feature_net=net)
    assert sum(images_seen) == 500
    assert evaluate(real.copy(), fake, feature_net=net) == first
    assert sum(images_seen) == 700
    changed = real.copy()
    changed[-1, 0, 0] ^= 1
    assert evaluate(changed, fake, feature_net=net)["protocol"]["real"] != first["protocol"]["real"]
    assert sum(images_seen) == 1200


def test_the_cache_tells_models_apart_by_weights_and_by_architecture(make_model, real, fake):
    models = [make_model(), make_model(), make_model(seed=2), make_model(activation="tanh")]
    scores = [evaluate(real, real, feature_net=model, metrics=["fid"]) for model in models]
    assert all(score["fid"] < 1e-3 for score in scores)  # Another model's features would be far off.
    assert scores[0] == scores[1]
    assert len({score["protocol"]["weights"] for score in scores}) == 3


def test_a_fingerprint_saves_hashing_and_changes_nothing(net, real, fake, monkeypatch):
    expected = [evaluate(real, fake, feature_net=net, count=count) for count in (50, 60)]
    assert evaluate(real, fake, feature_net=net, count=60, fingerprint="abc") == expected[1]
    assert evaluate(real, fake, feature_net=net, count=50, fingerprint="abc") == expected[0]
    monkeypatch.setattr(Subset, "_digest", None)
    assert evaluate(real, fake, feature_net=net, count=50, fingerprint="abc") == expected[0]


@pytest.mark.parametrize("length", [0, 200])
def test_a_damaged_cache_is_rebuilt(net, real, fake, length):
    expected = evaluate(real, fake, feature_net=net)
    paths = list(files.cache_dir("evaluation").rglob("*.npy"))
    assert {path.stem for path in paths} == {"features", "moments", "radii"}
    for path in paths:
        path.write_bytes(path.read_bytes()[:length])
    assert evaluate(real, fake, feature_net=net) == expected


def test_an_unwritable_cache_does_not_cost_the_score(net, real, fake, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    with pytest.warns(UserWarning, match="GSGAN_CACHE"):
        assert evaluate(real, fake, feature_net=net)["fid"] > 0


def test_statistics_files_stand_in_for_either_side(net, real, fake, tmp_path):
    paths = tmp_path / "real.npz", tmp_path / "new folder" / "fake.stats"
    for images, path in zip((real, fake), paths, strict=True):
        Evaluator(images, feature_net=net).save_statistics(path)
    with np.load(paths[0]) as archive:  # As pytorch-fid reads it.
        features = net.features(real).astype("float64")
        np.testing.assert_allclose(archive["mu"][:], features.mean(axis=0))
        np.testing.assert_allclose(archive["sigma"][:], np.cov(features, rowvar=False), atol=1e-12)
    expected = evaluate(real, fake, feature_net=net)
    from_files = {
        "real": evaluate(str(paths[0]), fake, feature_net=net),
        "fake": evaluate(real, paths[1], feature_net=net),
        "both": evaluate(*paths),  # The default network is out of reach, and not needed.
    }
    assert [scores["fid"] for scores in from_files.values()] == pytest.approx([expected["fid"]] * 3)
    assert list(from_files["real"]) == ["fid", "is", "protocol"]
    assert list(from_files["both"]["protocol"]["omitted"]) == ["is", "kid", "precision", "recall"]
    require_same_protocol({name: x["protocol"] for name, x in (from_files | {"images": expected}).items()})
    with pytest.raises(UserError, match="kid needs images on both sides"):
        Evaluator(paths[0], feature_net=net, metrics=["fid", "kid"])


def test_grey_images_score_like_their_rgb_copies(net, real, fake, tmp_path):
    Evaluator(real.repeat(3, axis=-1), feature_net=net).save_statistics(tmp_path / "rgb.npz")
    expected = evaluate(real, fake, feature_net=net)["fid"]
    assert evaluate(tmp_path / "rgb.npz", fake, feature_net=net)["fid"] == pytest.approx(expected)


def test_another_tools_statistics_are_read_and_flagged(net, real, fake, tmp_path):
    features = net.features(real)
    np.savez_compressed(tmp_path / "theirs.npz", mu=features.mean(0), sigma=np.cov(features, rowvar=False))
    scores, ours = (evaluate(side, fake, feature_net=net) for side in (tmp_path / "theirs.npz", real))
    assert scores["fid"] == pytest.approx(ours["fid"], rel=1e-4)
    assert "theirs.npz does not record its network" in scores["protocol"]["warning"]
    with pytest.raises(UserError, match="real_count"):
        require_same_protocol({"theirs": scores["protocol"], "ours": ours["protocol"]})
    np.savez(tmp_path / "wide.npz", mu=np.zeros(64), sigma=np.eye(64))
    with pytest.raises(UserError, match=r"wide\.npz, of 64 features.*of 24"):
        evaluate(tmp_path / "wide.npz", fake, feature_net=net)


def test_statistics_of_another_protocol_are_refused_before_any_work(
    net, make_model, real, tmp_path, images_seen
):
    Evaluator(real, feature_net=make_model(seed=2)).save_statistics(tmp_path / "other.npz")
    with pytest.raises(UserError, match=r"other\.npz.*differ in weights"):
        Evaluator(tmp_path / "other.npz", feature_net=net)
    with pytest.raises(UserError, match=r"other\.npz.*differ in weights"):
        evaluate(real, tmp_path / "other.npz", feature_net=net)
    with pytest.raises(UserError, match=r"image_size \(28x28 and 14x14\)"):
        evaluate(real, real[:, ::2, ::2], feature_net=net)
    assert not images_seen


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"mu": np.zeros(3), "sigma": np.eye(4)}, r"not \(D,\) and \(D, D\)"),
        ({"mu": np.full(3, np.nan), "sigma": np.eye(3)}, "NaN"),
        ({"mu": np.zeros(3), "sigma": np.tri(3)}, "not a covariance"),
        ({"mu": np.array([{}, {}]), "sigma": np.eye(2)}, "allow_pickle=False"),
        ({"mu": np.zeros(3), "sigma": np.eye(3), "protocol": "[1]"}, "protocol is incomplete"),
        ({"images": np.zeros(3)}, "not an .npz of mu and sigma"),
    ],
)
def test_bad_statistics_files_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    assert is_statistics_file(tmp_path / "bad.npz") == ("mu" in arrays)
    with pytest.raises(UserError, match=rf"bad\.npz.*{message}"):
        Evaluator(tmp_path / "bad.npz")


def test_other_sources_are_not_statistics_files(tmp_path):
    (tmp_path / "text.npz").write_text("mu sigma")
    assert not any(map(is_statistics_file, [tmp_path, tmp_path / "text.npz", "tfds:cifar10", ""]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {"fake": x / 255}, "generated images are float64.*Give uint8"),
        (lambda x: {"real": x[..., 0]}, r"real images are uint8 with shape \(300, 28, 28\)"),
        (lambda x: {"fake": []}, "at least 2 generated images, and got 0"),
        (lambda x: {"real": x[:1]}, "at least 2 real images, and got 1"),
        (lambda x: {"fake": [x, x[:, :9]]}, "change shape"),
        (lambda x: {"count": -5}, "`count`"),
        (lambda x: {"metrics": "fid,kidd"}, "Did you mean 'kid'"),
        (lambda x: {"metrics": []}, "`metrics` is empty"),
        (lambda x: {"precision": "half"}, "Unknown precision"),
        (lambda x: {"real": "missing.npz"}, "missing.npz does not exist"),
    ],
)
def test_bad_input_is_a_user_error(net, real, change, message):
    with pytest.raises(UserError, match=message):
        evaluate(**({"real": real, "fake": real, "feature_net": net} | change(real)))


def test_require_same_protocol_names_the_runs_and_the_difference(net, real, fake):
    protocol = evaluate(real, fake, feature_net=net, metrics="FID, kid")["protocol"]
    require_same_protocol({})
    require_same_protocol({"a": protocol, "b": protocol | {"warning": "worded otherwise"}})
    with pytest.raises(UserError, match=r"a and c .* fake_count \(200 and 7\)"):
        require_same_protocol({"a": protocol, "b": protocol, "c": protocol | {"fake_count": 7}})


def test_evaluation_draws_no_global_random_numbers(make_model, real, fake):
    model = make_model()
    before = random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]
    evaluate(real, fake, feature_net=model)
    assert before == (random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2])

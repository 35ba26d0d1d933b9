"""The data of a custom task: each form that it can have, and what is wrong with it."""

import io
import tarfile

import lockstep
import numpy as np
import pytest
import torch
from plain_loop import squared_error, table_data
from program import records, refusal, result, split_sizes, table, train
from safetensors.numpy import save_file
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

X, Y = (tensor.numpy() for tensor in table_data(30).values())


def model():
    return nn.Sequential(nn.Linear(4, 1), nn.Flatten(0))


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    data = {"train": {"x": X[:20], "y": Y[:20]}, "val": {"x": X[20:], "y": Y[20:]}}
    return lockstep.save_task(model(), squared_error, tmp_path_factory.mktemp("task") / "task.yaml", **data)


def save_npy(folder, **arrays):
    folder.mkdir(exist_ok=True, parents=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return folder


def in_folders(folder):
    save_npy(folder / "Train", x=X[:20].astype(">f4"), y=Y[:20], test_score=Y[:20])
    save_npy(folder / "validation", x=np.asfortranarray(X[20:]), y=Y[20:].astype(float))
    return folder


def with_splits_in_names(folder):
    return save_npy(folder, X_train=X[:20], y_train=Y[:20], X_val=X[20:], y_val=Y[20:])


def in_one_npz(folder):
    np.savez_compressed(folder / "all.npz", train_x=X[:20], train_y=Y[:20], val_x=X[20:], val_y=Y[20:])
    return folder / "all.npz"


def in_shards(folder):
    for name, rows in {"train-0": slice(9), "train-1": slice(9, 20)}.items():
        save_file({"x": X[rows], "y": Y[rows]}, folder / f"{name}.safetensors")
    np.savez(folder / "val.npz", x=X[20:], y=Y[20:])
    return folder


def with_a_split_column(folder):
    return save_npy(folder, x=X, y=Y, split=np.array(["train"] * 20 + ["valid"] * 10))


def in_a_tar(folder):
    with tarfile.open(folder / "data.tar", "w") as archive:
        archive.add(in_folders(folder / "data"), "data")
    return folder / "data.tar"


@pytest.mark.parametrize(
    "save", [in_folders, with_splits_in_names, in_one_npz, in_shards, with_a_split_column, in_a_tar]
)
def test_each_layout_gives_the_same_samples(tmp_path, config, save):
    found = result("check", config, {"data.path": save(tmp_path), "data.val": None})
    assert found["fingerprint"] == result("check", config)["fingerprint"]


def test_a_model_is_exported_from_data_on_the_disk(tmp_path):
    run = lockstep.fit(
        model(), squared_error, train=in_shards(tmp_path), out=tmp_path / "runs/a", train__duration="1 step"
    )
    assert run.summary["step"] == 1
    assert [path.suffix for path in (tmp_path / "runs/lockstep-inputs").iterdir()] == [".pt"]


class Records(Dataset):
    def __init__(self, change=lambda _, sample: sample):
        self.change = change

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return self.change(index, {"x": X[index].tolist(), "y": float(Y[index]), "patient": f"p{index // 5}"})


def test_a_dataset_is_stored_as_its_arrays_and_its_patients_stay_together(tmp_path, config):
    run = lockstep.fit(
        model(), squared_error, train=Records(), out=tmp_path / "run", train__duration="0 steps", data__val_fraction=0.3
    )
    stored = run.config["data"]["path"][0]
    assert np.array_equal(np.load(f"{stored}/x.npy"), X) and np.array_equal(np.load(f"{stored}/y.npy"), Y)

    splits = {(int(row["sample"]) // 5, row["split"]) for row in table(run.path / "splits.csv")}
    assert len(splits) == 6 and {split for _, split in splits} == {"train", "val"}


@pytest.mark.parametrize(
    "data",
    [(X, Y), TensorDataset(torch.tensor(X), torch.tensor(Y)), list(zip(X, Y, strict=True))],
    ids=["arrays", "dataset", "list"],
)
def test_pairs_train_with_one_of_pytorchs_losses(tmp_path, data):
    net = model()
    run = lockstep.fit(
        net, nn.L1Loss(), train=data, out=tmp_path / "run", data__split="none", train__duration="0 steps"
    )
    wanted = nn.L1Loss()(net(torch.tensor(X)), torch.tensor(Y)).item()
    assert lockstep.evaluate(run, split="train")["loss"] == pytest.approx(wanted, rel=1e-5)


def test_a_field_may_have_a_splits_word_in_its_name(tmp_path):
    def loss(net, batch):
        return squared_error(net, batch) * batch["train_mask"] * batch["valid_x"]

    data = {"x": X, "y": Y, "train_mask": Y > 0, "valid_x": Y < 1, "day": np.arange(30).astype("datetime64[D]")}
    config = lockstep.save_task(model(), loss, tmp_path / "task.yaml", train=data, data__split="none")
    assert split_sizes(config) == {"train": 30}


REFUSED_DATA = {
    "gives another x each time": Records(lambda _, sample: sample | {"x": torch.rand(4)}),
    r"x has the shape \[3\] in sample 7": Records(
        lambda index, sample: sample | {"x": sample["x"][: 3 if index == 7 else 4]}
    ),
    "y holds float64 in sample 1, but int64": Records(lambda index, sample: sample | {"y": 0.5 if index else 0}),
    "pass its `.dataset`": DataLoader(Records()),
    "a Dataset that has a length": iter(X),
    "each array needs a row for each sample": {"x": X, "y": Y[1:]},
    "the rows of x differ in their shapes": {"x": [[1.0], [1.0, 2.0]], "y": Y[:2]},
    "it has no samples": [],
}


@pytest.mark.parametrize("cause", REFUSED_DATA)
def test_bad_data_in_python_is_named_and_leaves_nothing(tmp_path, cause):
    with pytest.raises(lockstep.InputError, match=f"cannot use the data in `train`: .*{cause}"):
        lockstep.fit(model(), squared_error, train=REFUSED_DATA[cause], out=tmp_path / "run")
    assert [path for path in tmp_path.rglob("*") if path.name != "lockstep-inputs"] == []


def test_bad_files_are_named_before_step_1(tmp_path, config):
    whole = io.BytesIO()
    np.save(whole, X)
    (save_npy(tmp_path / "cut", y=Y) / "x.npy").write_bytes(whole.getvalue()[:-1])
    (tmp_path / "empty").mkdir()

    for folder, cause in {
        save_npy(tmp_path / "a", x=X): "it has no array 'y', only x",
        save_npy(tmp_path / "b", x=X[:, :3], y=Y): "x has the shape [30, 3], but the model takes a row of [4]",
        save_npy(tmp_path / "c", x=X, y=Y[1:]): "x has 30 rows but y has 29",
        save_npy(tmp_path / "d", x=X.astype(np.uint8), y=Y): "x holds uint8, but the model was exported for float32",
        save_npy(tmp_path / "e", x=X, y=Y, X=X): "two arrays for the field x",
        tmp_path / "cut": "it may be cut short",
        tmp_path / "empty": "has no arrays",
    }.items():
        assert cause in refusal("check", config, {"data.path": folder, "data.val": None})


def test_a_nan_is_named_if_the_loss_does_not_handle_it(tmp_path, config):
    folder = save_npy(tmp_path, x=X[:20], y=np.where(np.arange(20) % 9 == 4, np.nan, Y[:20]))
    said = refusal("check", config, {"data.path": folder})
    assert "2 unreadable samples" in said and f"{folder}/13: it has NaN or infinity in y" in said
    assert split_sizes(config, {"data.path": folder, "data.skip_unreadable": True})["train"] == 18


def test_a_class_that_the_model_lacks_is_named_before_step_1(tmp_path):
    labels = np.arange(30, dtype=np.int16) % 3
    config = lockstep.save_task(nn.Linear(4, 3), nn.CrossEntropyLoss(), tmp_path / "task.yaml", train=(X, labels))
    labels[[4, 17]], labels[9] = 3, -100  # PyTorch's loss leaves out the second.
    said = refusal("check", config, {"data.path": save_npy(tmp_path / "data", item_0=X, item_1=labels)})
    assert "data/17: the model fails on it: Target 3 is out of bounds" in said


def test_copies_of_scored_inputs_are_not_trained_on(tmp_path, config):
    folder = save_npy(tmp_path / "data", x=X[:22], y=Y[:22] + 1)
    assert split_sizes(config, {"data.path": folder}) == {"train": 20, "val": 10}
    run = train(tmp_path / "run", config, {"train.duration": "1 step"})
    assert "were trained on 20 of the 22 samples" in str(result("eval", run, "--data", folder)["warnings"])


START = 1.7e9 + 3600.0 * np.arange(30)  # Seconds since 1970, which float32 holds only to the nearest 128.
TIMED = {"x": X[:, :3].astype(float), "start": START, "end": START + 5 + X[:, 3], "y": Y.astype(float)}


def timed_inputs(batch):
    return torch.cat([batch["x"], (batch["end"] - batch["start"]).float()[:, None]], 1)


def test_timestamps_keep_the_digits_that_the_loss_needs(tmp_path):
    def loss(net, batch):
        return (net(timed_inputs(batch)) - batch["y"]).square()

    def arrival(net, batch):
        return batch["end"] + net(timed_inputs(batch))

    net, settings = model(), {"data__split": "none", "train__duration": "3 steps", "train__batch_size": 30}
    run = lockstep.fit(net, loss, train=TIMED, predict=arrival, out=tmp_path / "run", log__every="1 step", **settings)

    batch = {name: torch.tensor(rows) for name, rows in (TIMED | {"x": X[:, :3]}).items()}
    assert records(run.path, "train")[0]["loss"] == pytest.approx(loss(net, batch).mean().item(), rel=1e-5)
    net.load_state_dict(run.state_dict())
    assert lockstep.evaluate(run, split="train")["loss"] == pytest.approx(loss(net, batch).mean().item(), rel=1e-5)

    file = lockstep.predict(run, TIMED, out=tmp_path / "results")
    assert np.load(file.with_name("output.npy")) == pytest.approx(arrival(net, batch).detach().numpy(), abs=1e-4)


class Clock(nn.Module):
    def __init__(self, zero):
        super().__init__()
        self.register_buffer("zero", torch.tensor(zero, dtype=torch.float64))
        self.layer = nn.Linear(1, 1)

    def forward(self, time):
        return self.layer((time - self.zero).to(self.layer.weight.dtype))[:, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_model_is_refused_only_if_its_own_tensors_need_float64(tmp_path, dtype):
    def save(zero):
        net = Clock(zero)
        net.layer.to(dtype)
        data = {"x": zero + X[:, :1].astype(float), "y": Y}
        return lockstep.save_task(net, squared_error, tmp_path / "task.yaml", train=data, data__split="none")

    assert split_sizes(save(0.1)) == {"train": 30}
    with pytest.raises(lockstep.InputError, match="needs more digits than the seven of float32"):
        save(1.7e9 + 50)


def test_timestamps_are_refused_if_they_go_to_a_layer_without_a_cast(tmp_path):
    def loss(net, batch):
        return (net(torch.cat([batch["x"], (batch["end"] - batch["start"])[:, None]], 1)) - batch["y"]).square()

    with pytest.raises(lockstep.InputError, match="needs more digits than the seven of float32"):
        lockstep.save_task(model(), loss, tmp_path / "task.yaml", train=TIMED)

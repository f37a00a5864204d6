"""Telling what kind of file a model is in, without loading it."""

import zipfile
from pathlib import Path

EXPORT = "torch.export"
SUFFIXES = {
    ".onnx": "ONNX",
    ".ort": "ONNX",
    ".keras": "Keras",
    ".pb": "TensorFlow",
    ".tflite": "TensorFlow Lite",
    ".engine": "TensorRT",
    ".trt": "TensorRT",
    ".mlmodel": "Core ML",
    ".mlpackage": "Core ML",
    ".xml": "OpenVINO",
    ".pte": "ExecuTorch",
    ".gguf": "GGUF",
    ".msgpack": "Flax",
    ".pdparams": "Paddle",
    ".caffemodel": "Caffe",
    ".joblib": "joblib",
    ".npz": "NumPy",
}
MEMBERS = {"archive_format": EXPORT, "constants.pkl": "TorchScript", "model.weights.h5": "Keras"}
"""Each of these formats is a zip, with a member of this name."""
NPZ_WAY = "Run the model yourself, and give `oodcast estimate` its logits as .npz files"


def format_of(path: Path) -> str | None:
    """None for what may be a checkpoint of torch's, or safetensors."""
    if path.is_dir():
        return "TensorFlow" if (path / "saved_model.pb").exists() else SUFFIXES.get(path.suffix.lower())
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise ValueError(f"{path} is only a pointer of Git LFS: fetch the file with `git lfs pull`")
    if start.startswith(b"\x89HDF"):
        return "Keras or HDF5"
    if start.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
        if found := [kind for name, kind in MEMBERS.items() if name in names]:
            return found[0]
        if "data.pkl" in names:
            return None
    return SUFFIXES.get(path.suffix.lower())


def unreadable(path: Path, kind: str) -> ValueError:
    return ValueError(f"{path.name} is in the {kind} format, which oodcast cannot run. {NPZ_WAY}")

"""The baseline of augment, stock albumentations on every core: plain_augment.py DATASET OUT PER_SOURCE SIZE NAME..."""

import os
import sys
from pathlib import Path

import cv2
import h5py
import joblib

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


def work(dataset: Path, names: list[str], target: Path, each: int, size: int) -> None:
    import albumentations as A

    cv2.setNumThreads(1)
    geometry = [A.Rotate(30, crop_border=True, p=1), A.RandomResizedCrop((size, size), (0.5, 1)), A.HorizontalFlip()]
    chain = A.Compose([*geometry, A.ColorJitter(0.2, 0.2, 0.2, 0.05, p=1)])
    with h5py.File(target, "w") as file:
        shape = (len(names) * each, size, size)
        arrays = [file.create_dataset(k, s, "u1") for k, s in (("rgb", (*shape, 3)), ("ink", shape), ("canny", shape))]
        for number, name in enumerate(names):
            picture = cv2.imread(f"{dataset}/images/{name}.png", cv2.IMREAD_COLOR_RGB)
            drawing = cv2.imread(f"{dataset}/lines/{name}.png", cv2.IMREAD_GRAYSCALE)
            for variant in range(each):
                made = chain(image=picture, mask=drawing)
                edges = cv2.Canny(cv2.GaussianBlur(cv2.cvtColor(made["image"], cv2.COLOR_RGB2GRAY), (3, 3), 0), 80, 240)
                for array, layer in zip(arrays, (made["image"], made["mask"], edges), strict=True):
                    array[number * each + variant] = layer


if __name__ == "__main__":
    dataset, out, each, size, *names = sys.argv[1:]
    Path(out).mkdir()
    cores = joblib.cpu_count()
    joblib.Parallel(cores)(
        joblib.delayed(work)(Path(dataset), names[k::cores], Path(out, f"{k}.h5"), int(each), int(size))
        for k in range(cores)
    )

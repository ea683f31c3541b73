import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from synthetic_video import write_video

import head_pose as recipe
import slr
from slr.files.pointing04 import list_portraits
from slr.models.head_pose import covariance_pool, label_distributions, likeliest


def test_labels_are_gaussians_wider_in_yaw_and_narrowest_at_45_degrees():
    angles = torch.tensor([[0, 0], [0, -45], [-90, 90]])
    labels = label_distributions(angles)
    assert labels.shape == (3, 9, 13) and torch.allclose(labels.sum(dim=(1, 2)), torch.ones(3))
    assert torch.equal(likeliest(labels), angles)
    assert labels[0, 4, 7] > labels[0, 5, 6] and labels[1].max() > labels[0].max()


def test_pooling_nears_the_root_of_the_covariance():
    maps = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    root = torch.zeros(3, 3).index_put(tuple(torch.triu_indices(3, 3)), covariance_pool(maps)[0])
    root = root + root.triu(1).T
    assert torch.allclose(root @ root, maps[0].flatten(1).cov(correction=0), atol=0.01)
    assert not covariance_pool(torch.ones(1, 3, 4, 4)).any()


def test_the_bundled_model_reads_photos_and_video(slr_data, tmp_path, run_slr):
    (photo,) = (slr_data / "pointing04/Person03").glob("*[0-9]+30-45.jpg")
    images = [Image.open(photo), ImageOps.mirror(Image.open(photo)), Image.new("RGB", (384, 288))]
    images[2].save(tmp_path / "dark.png")
    video = write_video(tmp_path / "turn.mp4", [np.asarray(image) for image in images])
    result = run_slr("head-pose", tmp_path / "dark.png", photo, video, "--json")
    assert result.code == 1 and "dark.png: no face found" in result.err
    _, still, moving = (json.loads(line)["poses"] for line in result.out.splitlines())
    found = [[pose["pitch"], pose["yaw"]] for pose in still + moving]
    assert np.abs(np.subtract(found, [[30, -45], [30, -45], [30, 45]])).max() <= 15
    assert [pose["time"] for pose in moving] == [0, 0.1]


def test_it_learns_from_the_databases_layout_and_is_saved(tmp_path, model_folder):
    (tmp_path / "Person01").mkdir()
    for number in range(32):
        pitch = 60 if number % 2 else -60
        image = np.full((90, 90), 60, np.uint8)
        image[slice(20, 45) if pitch > 0 else slice(45, 70), 25:65] = 220
        path = tmp_path / f"Person01/personne011{number:02}{pitch:+}+0.jpg"
        Image.fromarray(image).save(path)
        path.with_suffix(".txt").write_text(f"{path.name}\n\nFace\n45\n45\n40\n40\n")
    recipe.main(tmp_path, tmp_path / "model", epochs=40)
    errors, _ = recipe.errors_of(slr.HeadPose.load(tmp_path / "model"), list_portraits(tmp_path))
    assert torch.stack(errors).mean() < 5
    with pytest.raises(slr.SlrError, match="not a head-pose model"):
        slr.HeadPose.load(model_folder)
    with pytest.raises(slr.SlrError, match="holds no photos named"):
        list_portraits(tmp_path / "model")

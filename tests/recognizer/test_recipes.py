import torch
from synthetic_video import COLOURS, write_videos

import copycat
import join_clips
import mnist_rows
import split
from slr.files.manifest import list_clips
from slr.media.pictures import sampled_frames


def test_a_fold_keeps_its_signer_and_phrases_out_of_training(corpus, tmp_path):
    clips = list_clips(corpus)
    phrases = copycat.choose_phrases(clips)
    signer = next(clip.signer for clip in clips if clip.glosses in phrases)
    copycat.write_fold(tmp_path / "fold.csv", clips, signer, phrases)
    fold = list_clips(tmp_path / "fold.csv")
    assert len(phrases) == 8
    assert {(c.split, c.signer == signer, c.glosses in phrases) for c in fold} == {
        ("train", False, False),
        ("test", True, True),
    }


def test_a_split_by_time_keeps_each_recordings_end_for_the_test(write, tmp_path):
    rows = "".join(f"{label}{at}.png,{label},d/{at}.png\n" for label in "AB" for at in range(14))
    split.main(write("all.csv", "path,label,depth\n" + rows), tmp_path / "split.csv", timed=True)
    clips = list_clips(tmp_path / "split.csv")
    assert [clip.split for clip in clips] == (["train"] * 8 + ["val"] * 2 + ["test"] * 4) * 2
    assert clips[3].depth == tmp_path.resolve() / "d/3.png"


def test_the_row_reader_learns_from_the_top_row():
    labels = torch.arange(512) % 2
    images = torch.rand(512, 28, 28) / 10
    images[labels == 1, 0] += 1
    torch.manual_seed(0)
    network = mnist_rows.RowReader("lstm4a")
    assert mnist_rows.train(network, (images, labels), (images, labels), 6, 2e-3)[1] > 0.9


def test_joined_sentences_keep_each_clip_with_its_signer_and_split(tmp_path):
    words = write_videos(tmp_path, 1)
    join_clips.main(words, tmp_path / "joined", uses=2)
    joined = list_clips(tmp_path / "joined/manifest.csv")
    for split_name, count in (("train", 18), ("val", 3), ("test", 6)):
        assert sum(len(clip.glosses) for clip in joined if clip.split == split_name) == 2 * count
    frames = [frame.image for _, frame in sampled_frames(joined[0], 15)]
    for gloss, frame in ((joined[0].glosses[0], frames[0]), (joined[0].glosses[-1], frames[-1])):
        assert frame.mean(axis=(0, 1)).argmax() == list(COLOURS).index(gloss)

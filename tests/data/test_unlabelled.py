"""A pool has no labels, in whichever form it comes."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from absl.testing import parameterized
from data_fixtures import DataTestCase, encoded, left_out

from cbpf_jax.data import NO_LABEL, DataOptions, load


class UnlabelledTest(DataTestCase):
    @parameterized.parameters("folder", "manifest", "parquet", "npz", "array", "rows")
    def test_every_form_gives_the_same_pool(self, form):
        names = ["a.png", "scraped/train/b.png", "z/c.png"]
        images = self.put_images(*names)
        np.savez(self.home / "pool.npz", images=images)
        pq.write_table(pa.table({"image": [*map(encoded, images)]}), self.home / "pool.parquet")
        sources = {
            "folder": self.root,
            "manifest": self.put("list.csv", "\r\n".join(["Path", *names])),
            "parquet": self.home / "pool.parquet",
            "npz": self.home / "pool.npz",
            "array": images,
            "rows": [{"image": image} for image in images],
        }
        labelled = self.load(images[:2], ["x", "y"])
        options = DataOptions().for_pool()
        pool = load(sources[form], cache_dir=self.cache, options=options, like=labelled)
        np.testing.assert_array_equal(pool.images, images)
        self.assertEqual(pool.labels.tolist(), [NO_LABEL] * 3)
        both = labelled.joined(pool, self.home)
        np.testing.assert_array_equal(both.images, images[[0, 1, 0, 1, 2]])

    def test_a_subset_of_classes(self):
        self.put_images("cat/1.png", "dog/2.png", "sea lion/3.png")
        data = self.load(classes="sea lion, cat")
        self.assertEqual(data.class_names, ("cat", "sea lion"))
        self.assertEqual(left_out(data), {"dog/2.png": "skipped"})
        self.assert_refused("names 'cow'", self.load, classes="cat,cow")

    def test_a_pool_is_its_unlabelled_split_and_a_blind_test_split_gives_way(self):
        images = self.put_images("a.png", "b.png", "c.png", "d.png", "e.png")
        rows = ["path,label,split", "a.png,x,train", "b.png,x,val", "c.png,,test"]
        manifest = self.put("list.csv", "\n".join([*rows, "d.png,,unlabelled", "e.png,y,train"]))
        labelled = self.load(manifest)
        for options, row in ((DataOptions("test"), 1), (DataOptions().for_pool(), 3)):
            data = load(manifest, cache_dir=self.cache, options=options, like=labelled)
            np.testing.assert_array_equal(data.images, images[[row]])

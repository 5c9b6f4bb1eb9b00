from program import SPACES, ProgramTest, strict_json

QUICK = ("--suite", "load", "--file-size", "4M", "--size", "2M", "--duration", "0.00001")


class LoadSuite(ProgramTest):
    def test_every_row_is_checked_and_no_folder_stays(self):
        words = ("--space", SPACES[0], "--segment", "3000,512k,4M", "--out", "out.json")
        table = self.sluice("bench", *QUICK, *words).stdout
        rows = strict_json(self.contents("out.json"))["benchmarks"]
        rows = [row for row in rows if row["suite"] == "load"]
        self.assertEqual(
            {(row["form"], row["segment"]) for row in rows},
            {(form, size) for form in ("checked", "unchecked") for size in (3000, 512 << 10)},
        )
        for row in rows:
            self.assertEqual(row["verified"], 1)
            each = (2 << 20) // row["segment"] * row["segment"]
            self.assertEqual(sum(row["routes"].values()), row["iterations"] * each)
        self.assertIn("a tensor is larger than the file", table)
        self.assertEqual(self.names(), ["out.json"])

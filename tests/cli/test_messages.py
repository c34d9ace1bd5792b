"""Messages that are large enough for a process to read them from another's memory."""

from support import DistopTest, case, cut, placed


def moved(name, x, **y):
    return case("repartition", x, name=name, outputs={"y": y})


CASES = [
    moved("long rows", cut([45, 3100], [3, 1]), partition=[1, 3]),
    moved("short rows", cut([900, 50], [3, 1]), partition=[1, 3]),
    moved("strided at both ends", cut([3, 7, 6400], [1, 2, 1]), partition=[1, 1, 3]),
    moved("several blocks a message", cut([45, 8200], [7, 1]), partition=[1, 7]),
    moved("summed", placed([9, 3100], [3], "P"), mesh=[3], placements=["S1"]),
    moved("one way, lent and not", cut([9000], [1]), partition=[3], sizes=[[100, 8000, 900]]),
]


class Messages(DistopTest):
    def test_the_bits_are_those_that_mpi_delivers_and_those_of_one_process(self):
        def dumped(folder, **options):
            self.run_cases({"cases": CASES}, "--backend", "cpu", "--dump", folder, **options)
            root = self.folder / folder
            return {file.relative_to(root): file.read_bytes() for file in root.rglob("*.npy")}

        alone = dumped("alone")
        self.assertGreater(len(alone), 4 * len(CASES))
        for processes in (2, 3):
            self.assertTrue(dumped(f"read{processes}", processes=processes) == alone)
        staged = dumped("staged", processes=3, env={"DISTOP_STAGE_MESSAGES": "1"})
        self.assertTrue(staged == alone)

    def test_a_planted_fault_is_caught(self):
        for fault in ("drop", "shift"):
            statuses = self.statuses({"cases": CASES}, "--inject", fault, processes=3, status=1)
            self.assertEqual(set(statuses), {"failed"})

"""Messages that are large enough for a process to read them from another's memory."""

import re
import subprocess
import sys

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


HOLDER = """
import ctypes, sys
word = ctypes.c_long(1)
print(ctypes.addressof(word), flush=True)
sys.stdin.read()
"""
READER = """
import ctypes, sys
word = ctypes.c_long(0)
ours, theirs = ((ctypes.c_ulong * 2)(at, 8) for at in (ctypes.addressof(word), int(sys.argv[2])))
one, zero = ctypes.c_ulong(1), ctypes.c_ulong(0)
ctypes.CDLL(None).process_vm_readv(int(sys.argv[1]), ours, one, theirs, one, zero)
sys.exit(word.value != 1)
"""


def siblings_can_read_each_other():
    """Asked of the system, so that a distop which never tries cannot skip its test."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        where = [str(holder.pid), holder.stdout.readline()]
        return subprocess.run([sys.executable, "-c", READER, *where], check=False).returncode == 0


class Messages(DistopTest):
    def messages_read(self, content, **options):
        log = self.run_cases(content, "--backend", "cpu", "-vv", processes=3, **options).stderr
        counts = re.findall(r"read (\d+) messages? from other processes' memory", log)
        self.assertEqual(len(counts), 3, log)
        return sum(map(int, counts))

    def require_reading(self):
        if not siblings_can_read_each_other() and self.messages_read(CASES[0]) == 0:
            self.skipTest("this system lets no process read another's memory")

    def test_large_messages_are_read_from_the_peer_and_no_others(self):
        self.require_reading()
        for large in CASES:
            self.assertGreater(self.messages_read(large), 0, large["name"])
        self.assertEqual(
            self.messages_read(moved("small", cut([9, 9], [3, 1]), partition=[1, 3])), 0
        )
        self.assertEqual(self.messages_read(CASES[0], env={"DISTOP_STAGE_MESSAGES": "1"}), 0)

    def test_the_bits_are_those_that_mpi_delivers_and_those_of_one_process(self):
        self.require_reading()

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

    def test_messages_beyond_what_mpi_counts_go_in_pieces(self):
        """With 100 bytes in place of 1 GiB. The documents and the judge's blocks are cut too."""
        env = {"DISTOP_STAGE_MESSAGES": "1", "DISTOP_LONGEST_MESSAGE": "100"}
        cases = [moved(f"case {n}", cut([n, 50], [3, 1]), partition=[1, 3]) for n in (3, 7, 99)]
        for flags in ([], ["--tile", 512]):
            self.run_cases(cases, "--backend", "cpu", *flags, processes=3, env=env)

        def requests(**more):
            log = self.run_cases(cases, "-vv", processes=2, env={**env, **more}).stderr
            return int(re.search(r"rank 0\] waited .* for (\d+) requests", log)[1])

        self.assertGreater(requests(), 5 * requests(DISTOP_LONGEST_MESSAGE=""))

    def test_a_planted_fault_is_caught(self):
        self.require_reading()
        for fault in ("drop", "shift"):
            statuses = self.statuses({"cases": CASES}, "--inject", fault, processes=3, status=1)
            self.assertEqual(set(statuses), {"failed"})

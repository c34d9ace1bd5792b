"""However a plugin ends its process, the case is named, the others are kept, and it exits 3."""

import os

from support import ROOT, DistopTest, case, cut, failing, relu

PLUGIN = r"""
#include <distop/plugin.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
typedef const struct distop_block* blocks;
static int deep(int n) { volatile char pad[1024] = {0}; return n < 0 ? 0 : deep(n + 1) + pad[0]; }
static void* aborts(void* unused) { abort(); }
static void* overflows(void* unused) { deep(0); return 0; }
static pthread_t start(void* (*f)(void*)) { pthread_t t; pthread_create(&t, 0, f, 0); return t; }
static volatile int struck;
static void* aborts_alone(void* unused) { struck = 1; abort(); }
static void leave_behind(void) { start(aborts_alone); while (!struck) usleep(100); usleep(5000); }
static const char* backward(blocks x, blocks dy, blocks dx) { return 0; }
#define WAYS(WAY) WAY(aborts_, abort()) WAY(faults, *(volatile int*)0 = 1) WAY(recurses, deep(0)) \
  WAY(exits, exit(0)) WAY(exits_at_once, _exit(0)) WAY(exits_quickly, quick_exit(0)) \
  WAY(complains, errx(0, "bye")) WAY(raises, raise(SIGTERM)) WAY(ends_thread, pthread_exit(0)) \
  WAY(has_thread, pthread_join(start(aborts), 0)) WAY(leaves_thread, leave_behind()) \
  WAY(has_deep_thread, pthread_join(start(overflows), 0)) WAY(raises_late, raise(SIGRTMAX)) \
  WAY(misprints, printf("%d %s", 1, (char*)8)) \
  WAY(hangs, fprintf(stderr, "<%d>", (int)x->shape[0]); for (;;) pause())
#define DEFINE(name, how) static const char* name(blocks x, blocks y) { how; return 0; }
#define LIST(name, how) {#name, 0, "x", "y", "i->i", 0, 0, name, backward},
WAYS(DEFINE)
static const struct distop_op ops[] = {WAYS(LIST)};
static const struct distop_plugin plugin = {1, sizeof ops / sizeof *ops, ops};
const struct distop_plugin* distop_plugin_entry(void) {
  if (getenv("EXIT_ON_LOAD")) exit(0);
  return &plugin;
}
"""
CAUSES = {
    "aborts_": "signal 6",
    "faults": "signal 11",
    "recurses": "signal 11",
    "exits": "exit(0)",
    "exits_at_once": "exit(0)",
    "exits_quickly": "exit(0)",
    "complains": "exit(0)",
    "raises": "signal 15",
    "raises_late": "signal 64",
    "misprints": "signal 11",
    "ends_thread": "pthread_exit()",
    "has_thread": "signal 6",
    "has_deep_thread": "signal 11",
    "leaves_thread": "signal 6",
}

FINISHED = (failing(), relu())


class Crashes(DistopTest):
    def setUp(self):
        super().setUp()
        include = f"-I{ROOT}/lib/ops/include"
        flags = [include, "-shared", "-fPIC", "-pthread", "-xc", "-", "-o", "p.so"]
        self.execute([os.environ.get("CC", "cc"), *flags], stdin=PLUGIN)

    def crash(self, op, *flags, rank=0, processes=None, before=FINISHED):
        """Returns the report's cases, of which the last has crashed."""
        fatal = case(op, cut([4], [1], ranks=[rank]), name="fatal")
        reports = ["--json", "r.json", "--junit", "r.xml"]
        cases = [*before, fatal]
        done = self.run_cases(
            cases, "--plugin", "./p.so", *reports, *flags, processes=processes, status=3
        )
        report = self.load("r.json")
        last = report["cases"][-1]
        self.assertIs(report["complete"], False)
        self.assertEqual((last["name"], last["status"]), ("fatal", "error"))
        self.assertIn(CAUSES[op], last["error"]["message"])
        self.assertIn(CAUSES[op], report["incomplete"])
        self.assertEqual(done.stderr.count('case "fatal"'), 1)
        self.assertIn('name="fatal"', (self.folder / "r.xml").read_text())
        return report["cases"]

    def test_every_way_to_end_a_process(self):
        for op in CAUSES:
            with self.subTest(op):
                statuses = [each["status"] for each in self.crash(op)]
                self.assertEqual(statuses, ["failed", "passed", "error"])

    def test_in_any_process(self):
        for op, rank in (("faults", 0), ("exits_at_once", 1), ("leaves_thread", 1)):
            with self.subTest(op):
                first, second, last = self.crash(op, rank=rank, processes=2)
                self.assertEqual((first["status"], second["status"]), ("failed", "passed"))
                self.assertIn(f"process {rank} ", last["error"]["message"])

    def test_in_any_team(self):
        self.crash("exits", "--jobs", 2, before=[relu()])
        last = self.crash("aborts_", "--jobs", 2, rank=1, processes=4, before=[relu()])[-1]
        self.assertIn("process 3 ", last["error"]["message"])

    def test_a_timeout_names_the_case_that_hangs_and_none_that_waits_for_its_turn(self):
        # The long case begins first, so its time is up first, and it gets to the plugin last.
        steps = [{"op": "tanh", "in": ["x"], "out": ["t"]}]
        steps += [{"op": "hangs", "in": ["t"], "out": ["y"]}]
        cases = [
            {"name": f"<{length}>", "inputs": {"x": cut([length], [1])}, "steps": steps}
            for length in (1 << 22, 4)
        ]
        flags = ["--plugin", "./p.so", "--jobs", 2, "--timeout", 1, "--json", "r.json"]
        done = self.run_cases(cases, *flags, status=3)
        (only,) = self.load("r.json")["cases"]
        self.assertEqual(only["error"]["code"], "timeout")
        self.assertTrue(done.stderr.startswith(only["name"]), done.stderr)

    def test_before_any_case(self):
        flags = ["--plugin", "./p.so"]
        done = self.run_cases(relu(), *flags, env={"EXIT_ON_LOAD": "1"}, status=3)
        self.assertIn("exit(0)", done.stderr)

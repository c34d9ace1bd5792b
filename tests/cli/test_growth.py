"""Large jobs fit in the memory that they are worth. scripts/bench-growth times them."""

import re
import resource

from support import DistopTest, case, conv, cut, relu

GIGABYTE = 1 << 30


def within(limit, kind=resource.RLIMIT_AS):
    """Each thread maps a stack and an arena, so their number must not follow the machine's."""
    return {
        "preexec_fn": lambda: resource.setrlimit(kind, (limit, limit)),
        "env": {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    }


def collective(op, local_shape, grid, **params):
    return case(op, {"local_shape": local_shape, "partition": grid}, params)


def window(op, **params):
    return case(op, cut([1, 1, 8], [1, 1, 2]), params)


class Growth(DistopTest):
    def bounded(self, cases, *flags, status=0, **limit):
        flags = [*flags, "--brief", "--timeout", 30]
        flags += [] if "plan" in flags else ["--threads", 1, "--backend", "cpu"]
        return self.report(cases, *flags, status=status, **(limit or within(GIGABYTE)))["cases"]

    def test_collectives_of_thousands_of_ranks(self):
        ops = ("all_reduce", "reduce_scatter", "all_to_all", "gather", "scatter")
        cases = [collective(op, [2], [4096]) for op in ops]
        self.bounded([*cases, collective("all_reduce", [2], [4096], reduce="max")])

    def test_a_plan_has_the_stages_of_one_group(self):
        def plan(groups):
            (only,) = self.bounded(collective("all_to_all", [256], [groups, 256], over=[1]), "plan")
            return only

        one, many = plan(1), plan(256)
        self.assertEqual(many["traffic"]["forward"]["messages"], 256 * 256 * 255)
        self.assertEqual(len(many["stages"]), len(one["stages"]))

    def test_a_chain_and_a_concat_of_thousands_of_inputs(self):
        count = 4096
        inputs = {f"x{i}": cut([4], [2], fill=1) for i in range(count)}
        steps = [
            {"op": "mul", "in": [f"t{i - 1}" if i else "x0", f"x{i}"], "out": [f"t{i}"]}
            for i in range(count)
        ]
        self.bounded([{"inputs": inputs, "steps": steps}, {"op": "concat", "inputs": inputs}])

    def test_each_input_of_a_long_concat_has_an_adjoint_test_that_can_fail(self):
        inputs = {f"x{i}": cut([3, 4], [2, 1]) for i in range(20)}
        # The only messages are those of the last gradient, so a fault is planted there.
        inputs["x19"]["grad"] = {"partition": [1, 2]}
        source = {"op": "concat", "params": {"axis": 1}, "inputs": inputs}
        for flags, processes in (([], None), (["--tile", 8], 2)):
            passed = self.one(source, *flags, processes=processes)
            whole = [c for c in passed["checks"] if c["kind"] == "adjoint" and "subject" not in c]
            self.assertEqual([c["elements"] for c in whole], [12] * 20)
        failed = self.one(source, "--inject", "drop", status=1)
        wrong = [c for c in failed["checks"] if not c["passed"] and "subject" not in c]
        self.assertEqual([c["tensor"] for c in wrong if c["kind"] == "adjoint"], ["x19"])

    def test_a_window_far_longer_than_its_input(self):
        half = 1 << 29
        for op in ("max_pool", "avg_pool"):
            apart = {"stride": half + 3, "ceil_mode": True}
            sizes = {"kernel_size": 2 * half, "padding": half}
            self.bounded([window(op, **sizes), window(op, **sizes, **apart)])

    def test_wide_averages_that_overlap(self):
        long = case("avg_pool", cut([1, 1, 9000], [1, 1, 2]), {"kernel_size": 4500, "stride": 1})
        sizes = {"kernel_size": [2, 1500], "stride": 1, "padding": [1, 700], "ceil_mode": True}
        flat = case("avg_pool", cut([1, 2, 3, 3000], [1, 1, 2, 1]), sizes)
        self.bounded([long, flat], **within(GIGABYTE // 2))

    def test_a_rim_of_zeros_is_not_taken_for_more_than_it_is(self):
        padded = window("conv", out_channels=1, kernel_size=3, padding=4000000)
        self.bounded(padded, **within(GIGABYTE * 3 // 4))

    def test_parameters_that_add_a_billion_positions_are_refused_but_planned(self):
        huge = 1 << 30
        weights = {"out_channels": 1, "kernel_size": 2}
        cases = [
            window("conv", **weights, padding=huge),
            window("conv", **weights, padding=huge, stride=huge, padding_mode="replicate"),
            window("conv_transpose", **weights, dilation=huge),
            window("halo_exchange", kernel_size=huge, padding=huge // 2),
            window("pad", padding=huge),
        ]
        errors = [each["error"] for each in self.report(cases, status=2)["cases"]]
        self.assertEqual({(e["code"], e["path"]) for e in errors}, {("too_large", "params")})
        self.run_cases(cases, "plan")

    def test_defaults_are_not_held_once_for_each_case(self):
        defaults = case("relu", {"values": list(range(20000)), "partition": [2]})
        cases = [{"name": f"c{i}"} for i in range(10000)]
        (only,) = self.bounded({"defaults": defaults, "cases": cases}, "--case", "c9999")
        self.assertEqual(only["status"], "passed")

    def test_what_ulimit_has_no_room_for_is_refused_at_once(self):
        outputs = {"y": {"partition": [1, 1024]}}
        messages = case("repartition", cut([1024, 1024], [1024, 1]), outputs=outputs)
        cases = [messages, case("relu", cut([1 << 27], [2])), relu()]
        for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
            first, second, third = self.bounded(cases, status=2, **within(GIGABYTE, kind))
            self.assertRegex(first["error"]["message"], "ulimit.* 2095104 messages")
            self.assertEqual(second["error"]["code"], "too_large")
            self.assertEqual(third["status"], "passed")

    def test_it_ends_where_ulimit_has_no_room_for_the_threads_of_openblas(self):
        tight = {**within(200 << 20), "env": {"OPENBLAS_NUM_THREADS": "2"}}
        self.assertIn("distop", self.distop("--version", **tight).stdout)


class RoundTrips(DistopTest):
    def waits(self, source, processes):
        """Of the first process, for each further case."""
        counts = []
        for seeds in (1, 11):
            sweep = {**source, "sweep": {"seed": list(range(seeds))}}
            log = self.run_cases(sweep, "-vv", processes=processes).stderr
            counts.append(int(re.search(r"rank 0\] waited for other processes (\d+)", log)[1]))
        return (counts[1] - counts[0]) / 10

    def test_a_small_case_takes_few(self):
        self.assertLessEqual(self.waits(relu(), 3), 10)
        self.assertLessEqual(self.waits(conv(), 2), 36)

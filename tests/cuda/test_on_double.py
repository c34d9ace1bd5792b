"""The CUDA backend's own code, run on the host against the test double."""

import json
import os
import re
import subprocess

from support import MATMUL, ROOT, SCENARIOS, DoubleTest, run


class OnTheDouble(DoubleTest):
    def test_the_examples_pass_on_three_processes(self):
        report = self.passing_report(run("--scenario", SCENARIOS / "examples", processes=3))
        self.assertIn("test double", report["device"])

    def test_fuzzed_cases_pass_on_one_and_two_processes(self):
        for processes in (1, 2):
            result = run("fuzz", "--cases", "1500", "--seed", str(processes), processes=processes)
            self.assertEqual(self.passing_report(result)["summary"]["passed"], 1500)

    def test_sums_and_scans_that_many_warps_share_pass(self):
        self.passing_report(run("--scenario", ROOT / "scripts/gpu/kernels.json"))

    def test_windows_that_are_shortened_or_split_and_idle_ranks_pass(self):
        def case(op, shape, partition, **params):
            x = {"shape": shape, "partition": partition}
            return {"op": op, "inputs": {"x": x}, "params": params}

        half = 1 << 29
        huge = {"kernel_size": 2 * half, "padding": half}
        cases = [
            case("max_pool", [1, 1, 8], [1, 1, 2], **huge),
            case("max_pool", [1, 1, 8], [1, 1, 1], **huge, stride=half + 3, ceil_mode=True),
            case("avg_pool", [1, 1, 3000], [1, 1, 1], kernel_size=1500, stride=1),
            case(
                "halo_exchange", [4, 6], [2, 2], kernel_size=[3, 3], stride=[2, 1], padding=[0, 1]
            ),
        ]
        for processes in (1, 2):
            report = self.passing_report(run(cases=cases, processes=processes))
            self.assertEqual(report["summary"]["passed"], len(cases))

    def test_the_backend_reference_runs_on_the_device(self):
        report = self.passing_report(run("fuzz", "--cases", "300", "--reference", "backend"))
        self.assertIn("backend", {case["reference"] for case in report["cases"]})

    def test_tiles_are_read_from_the_device_and_multiplied_there(self):
        flags = ["--scenario", SCENARIOS / "examples", "--tile", "128"]
        for reference in ("float64", "backend"):
            report = self.passing_report(run(*flags, "--reference", reference, processes=2))
            tiled = {case["reference"] for case in report["cases"] if "checked_in_place" in case}
            self.assertIn(reference, tiled)

    def test_tf32_is_off_until_asked_for_and_then_widens_the_tolerance(self):
        def error(*flags):
            case = self.passing_report(run(*MATMUL, *flags))["cases"][0]
            return case["checks"][0]["max_abs_error"]

        self.assertLess(error(), 1e-5)
        self.assertGreater(error("--tf32"), 1e-3)

    def test_tf32_never_reaches_the_reference_of_an_op_with_products_among_other_work(self):
        flags = ["--op", "attention", "--shape", "1,1,40,16", "--set", "dtype=float16"]
        self.passing_report(run(*flags, "--tf32", "--reference", "backend"))

    def test_bench_times_each_stage_and_the_peaks_of_the_device(self):
        timing = self.passing_report(run(*MATMUL, "--bench", processes=2))["cases"][0]["timing"]
        self.assertGreater(
            min(timing["step_ms"], timing["peak_gflops"], timing["peak_gb_per_s"]), 0
        )
        kernels = [stage["compute_ms"] for stage in timing["stages"] if stage["kind"] == "kernel"]
        self.assertEqual(len(kernels), 3)
        self.assertGreater(min(kernels), 0)

    def test_the_host_waits_only_at_the_end_of_a_pass(self):
        steps = [
            {"op": "upsample", "params": {"scale_factor": 2}, "in": ["x"], "out": ["h"]},
            {"op": "avg_pool", "params": {"kernel_size": 2}, "in": ["h"], "out": ["p"]},
            {"op": "attention", "in": ["p", "p", "p"], "out": ["a"]},
            {"op": "conv", "params": {"bias": False}, "in": ["a", "w"], "out": ["c"]},
            {"op": "cumsum", "params": {"axis": 3}, "in": ["c"], "out": ["s"]},
            {"op": "softmax", "in": ["s"], "out": ["y"]},
        ]
        inputs = {"x": {"shape": [1, 2, 4, 4]}, "w": {"shape": [2, 2, 2, 2]}}
        chain = {"inputs": inputs, "steps": steps}
        result = run("--bench", cases=chain, DOUBLE_LOG_WAITS=1)
        self.passing_report(result)
        # The timed steps: each a forward and a backward pass, and each of those one wait.
        queued = " ".join(re.findall(r"waits for (\d+)", result.stderr))
        self.assertRegex(queued, r"( \d\d+ \d\d+)\1{6}")

    def test_a_lost_transfer_is_caught(self):
        self.assertEqual(run(*MATMUL, "--inject", "drop", processes=2).returncode, 1)

    def test_running_out_of_device_memory_fails_that_case_alone(self):
        sweep = 'sweep={"inputs.x.shape": [[3000, 3000], [4, 4]]}'
        result = run("--op", "relu", "--set", sweep, DOUBLE_MEMORY_BYTES=str(50 << 20))
        large, small = json.loads(result.stdout)["cases"]
        self.assertEqual(result.returncode, 3)
        self.assertIn("out of GPU memory", large["error"]["message"])
        self.assertEqual(small["status"], "passed")

    def test_a_case_is_checked_although_its_undivided_op_would_not_fit_the_device(self):
        # x, y, dx and dy take 16 MiB, and each process holds a quarter.
        flags = ["--op", "linear", "--shape", "131072,8", "--partition", "4,1", "--tile", "32768"]
        flags += ["--set", "params.out_features=8", "--reference", "backend"]
        limit = {"DOUBLE_MEMORY_BYTES": str(12 << 20)}
        self.assertEqual(run(*flags, **limit).returncode, 3)
        report = self.passing_report(run(*flags, processes=4, **limit))
        self.assertEqual(report["cases"][0]["reference"], "backend")

    def test_exact_allocations_leave_no_room_in_which_an_overrun_could_hide(self):
        flags = ["--op", "relu", "--shape", "3"]
        self.report(run(*flags, DOUBLE_MEMORY_BYTES=4 * 12 + 24 + 1), 3)
        exact = {"DISTOP_EXACT_ALLOCATIONS": 1}
        # x, y and their gradients, a float64 copy of one, and an empty mailbox.
        self.passing_report(run(*flags, DOUBLE_MEMORY_BYTES=4 * 12 + 24 + 1, **exact))
        self.passing_report(run("fuzz", "--cases", "100", **exact))

    def test_pinned_memory_is_given_back_between_cases(self):
        # Each mailbox takes as many MiB as its case has rows, and is too large for those before.
        rows = [28, 36, 46, 58]
        moved = {"op": "repartition", "dtype": "float64", "backward": False}
        moved |= {"inputs": {"x": {"partition": [1, 1]}}, "outputs": {"y": {"partition": [1, 1]}}}
        moved["outputs"]["y"]["ranks"] = [1]
        moved["sweep"] = {"inputs.x.shape": [[n, 1 << 17] for n in rows]}
        result = run(cases=moved, processes=2, DOUBLE_LOG_PINNED=1)
        self.passing_report(result)
        peak = max(map(int, re.findall(r"pinned: (\d+)", result.stderr))) >> 20
        self.assertGreater(peak, rows[-1])
        self.assertLess(peak, sum(rows))

    def test_a_case_whose_messages_cannot_be_pinned_is_refused(self):
        flags = ["--op", "repartition", "--shape", "4000000,1000000", "--partition", "2,1"]
        report = self.report(run(*flags, "--to", "1,2", processes=2), 2)
        self.assertEqual(report["cases"][0]["error"]["code"], "too_large")

    def test_a_variable_that_changes_the_arithmetic_is_reported_from_any_process(self):
        self.assertNotIn("environment", self.passing_report(run(*MATMUL)))
        program = [os.environ["DISTOP_ON_DOUBLE"], *MATMUL, "--inject", "drop", "--json", "-"]
        second = [":", "-np", "1", "env", "NVIDIA_TF32_OVERRIDE=1", *program]
        result = subprocess.run(
            [os.environ["MPIEXEC"], "-np", "1", *program, *second],
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        report = self.report(result, 1)
        self.assertEqual(report["environment"], ["NVIDIA_TF32_OVERRIDE=1"])
        self.assertIn("| NVIDIA_TF32_OVERRIDE=1 ", report["cases"][0]["repro"])
        self.assertEqual(result.stderr.count("arithmetic: NVIDIA_TF32_OVERRIDE=1"), 1)

    def test_auto_refuses_processes_of_which_only_some_have_a_gpu(self):
        result = run(*MATMUL, processes=2, DOUBLE_RANK_WITHOUT_GPU="1")
        self.assertEqual(result.returncode, 3)
        self.assertEqual(result.stderr.count("only 1 of 2 processes have a usable GPU"), 1)

    def test_without_a_gpu_auto_takes_the_cpu_and_cuda_is_an_error(self):
        result = run(*MATMUL, DOUBLE_RANK_WITHOUT_GPU="0")
        self.assertEqual(json.loads(result.stdout)["backend"], "cpu")
        result = run(*MATMUL, "--backend", "cuda", DOUBLE_RANK_WITHOUT_GPU="0")
        self.assertEqual(result.returncode, 3)
        self.assertIn("no GPU is usable", result.stderr)

import os

from support import PYTHON, InFolder, call

PACKAGE = {"PYTHONPATH": os.environ["BUILD"] + "/share/distop/python"}


class Verify(InFolder):
    def test_under_pytest_a_failure_is_an_assertion_with_the_report(self):
        self.write("tests/mylib.py", "def double(x): return 2 * x")
        self.write(
            "tests/test_layers.py",
            """
            import distop, pytest
            from mylib import double

            right = distop.sharded("x[n/tp] -> y[n/tp]", reference=lambda x: x + x)(double)
            wrong = distop.sharded("x[n/tp] -> y[n/tp]", reference=lambda x: x)(double)

            def test_right():
                assert right(4) == 8
                distop.verify(right, cases=10, ranks=2)

            def test_wrong():
                distop.verify(wrong, cases=10, seed=3)

            def test_local():
                with pytest.raises(ValueError, match="top level"):
                    distop.verify(distop.sharded("x[n] -> y[n]", reference="relu")(double))
            """,
        )
        environment = {**os.environ, **PACKAGE, "PMI_RANK": "1"}  # as under mpirun
        result = call(PYTHON, "-m", "pytest", cwd=self.folder, env=environment)
        self.assertIn("1 failed, 2 passed", result.stdout)
        self.assertIn("FAIL  tests/test_layers.py::wrong", result.stdout)
        self.assertIn("2 times the right result", result.stdout)
        self.assertIn("--seed 3", result.stdout)

    def test_the_package_imports_no_framework(self):
        code = "import distop, sys; print({'torch', 'jax', 'mpi4py'} & set(sys.modules))"
        result = call(PYTHON, "-c", code, env={**os.environ, **PACKAGE})
        self.assertEqual(result.stdout, "set()\n", result.stderr)

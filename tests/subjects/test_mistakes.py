import sys

from support import DISTOP, InFolder, Run, call

SAME = '"x[n/tp] -> y[n/tp]", reference=lambda x: x'


class Mistakes(InFolder):
    def errors_of(self, arguments, **options):
        """The message for each of the argument lists of `sharded`."""
        lines = [f"s{n} = distop.sharded({each})(lambda x: x)" for n, each in enumerate(arguments)]
        self.write("test_it.py", "\n".join(["import distop", *lines]))
        result = Run("test_it.py", cwd=self.folder, **options)
        self.assertEqual(result.status, 2, result.text)
        self.assertIn("test_it.py:2: ", result.text)
        return [result[f"s{n}"]["error"]["message"] for n in range(len(arguments))]

    def assert_points_at(self, message, word):
        *_, line, caret = message.splitlines()
        self.assertEqual(caret.strip(), "^", message)
        self.assertTrue(line[caret.index("^") :].startswith(word), message)

    def test_a_caret_shows_the_place_in_a_signature(self):
        places = {
            '"x[n/tp -> y[n]", reference=lambda x: x': "->",
            '"x[n/tp:snake] -> y[n]", reference=lambda x: x': "snake",
            '"x[n/tp] -> y[n/tp, 2]", reference=lambda x: x': "y[",
            '"x[n/tp, k] -> y[k, n/tp]", reference=lambda x: x, sizes={"n": 2, "k": 3}': "k, n",
            '"x[n/tp] -> y[n/tp], z[n]", reference=lambda x: x': "z[",
            SAME + ', grads={"x": "[m]"}': "m]",
        }
        for message, word in zip(self.errors_of(places), places.values(), strict=True):
            self.assert_points_at(message, word)

    def test_a_wrong_argument_is_named(self):
        one_rank = '{"mesh": [2], "inputs": {"x": {"local_shape": [2]}}}'
        causes = {
            '"x[n/tp] -> y[n/tp]"': "needs one",
            '"x[n/tp] -> y[n/tp]", reference="rellu"': "relu",
            SAME + ', sizes={"m": 3}': "m is neither",
            SAME + ', params={"eps": [1]}': "parameter eps",
            SAME + ", assume=lambda n: n > 99": "`assume` is true",
            SAME + ", assume=lambda q: q": "parameter q",
            SAME + ", even=True, uneven=True": "contradicts",
            SAME + ', dtypes=["float8"]': "float32",
            SAME + ', fills={"x": lambda x: x[:0]}': "turned shape",
            f"{SAME})(distop.sharded({SAME})(abs)) #": "stacked",
            f"{SAME})(lambda ctx, x: x) #": "after the function's inputs",
            f'reference="all_reduce", cases={one_rank}': "one rank",
        }
        for message, cause in zip(self.errors_of(causes), causes.values(), strict=True):
            self.assertIn(cause, message)

    def test_a_missing_framework_is_pointed_at(self):
        if call(sys.executable, "-c", "import jax").returncode == 0:
            self.skipTest("this Python has JAX")
        (message,) = self.errors_of([SAME + ', framework="jax"'], python=sys.executable)
        self.assertIn("needs jax", message)
        self.assert_points_at(message, '"jax"')

    def test_a_run_that_would_test_nothing_is_an_error(self):
        self.write(
            "test_it.py",
            f"import distop\nsame = distop.sharded({SAME}, params={{'p': [True]}})(lambda x, p: x)",
        )
        self.write("empty.py", "")
        self.write("broken.py", "def f(:")
        causes = {
            ("absent.py",): "cannot read absent.py",
            ("empty.py",): "has no subject",
            ("broken.py",): "SyntaxError",
            ("test_it.py::sane",): "same",
            (".", "--filter", "nothing"): "no subject was selected",
            (".", "--sizes", "m=2"): 'no subject draws "m"',
            (".", "--sizes", "p=Ture"): "a value such as true",
            (".", "--hard"): "not for distop test",
            (".", "--sizes", "tp=3", "--ranks", "2"): "Raise --ranks",
        }
        for arguments, cause in causes.items():
            result = Run(*arguments, cwd=self.folder)
            self.assertEqual(result.status, 2, result.text)
            self.assertIn(cause, result.text)
        result = call(DISTOP, "test", ".", "--python", "no-such-python", cwd=self.folder)
        self.assertEqual(result.returncode, 2)
        self.assertIn("cannot run no-such-python", result.stderr)

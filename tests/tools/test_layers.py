"""scripts/check-layers finds each kind of fault in a small tree, and names it."""

from pathlib import Path

from harness import ToolTest

CHECK = Path(__file__).resolve().parents[2] / "scripts" / "check-layers"


class Layers(ToolTest):
    def faults(self, files):
        root = self.new_folder()
        for name, text in files.items():
            self.write(str(root / name), text)
        done = self.start(str(CHECK), str(root), status=None)
        self.assertEqual(done.returncode, int(bool(done.stdout)))
        return done.stdout

    def test_includes_of_lower_layers_pass(self):
        for source, header in (
            ("runtime/transfer/a.c", "runtime/ipc/b.h"),
            ("runtime/runtime.c", "runtime/transfer/b.h"),
            ("runtime/util/a.c", "compat/version.h"),
            ("runtime/util/a.c", "opal/util/proc.h"),
            ("compat/ob1.c", "runtime/runtime.h"),
            ("component/a.c", "messages/b.h"),
            ("collectives/mca/a.c", "messages/staging/b.h"),
            ("messages/staging/a.c", "messages/b.h"),
        ):
            self.assertEqual(self.faults({source: f'#include "{header}"\n'}), "")

    def test_other_includes_are_named(self):
        for source, header in (
            ("runtime/ipc/a.c", "compat/pml.h"),
            ("runtime/ipc/a.c", "runtime/transfer/b.h"),
            ("runtime/cuda/a.cuh", "runtime/runtime.h"),
            ("compat/version.h", "runtime/util/b.h"),
            ("messages/a.c", "component/b.h"),
            ("onesided/a.c", "collectives/call/b.h"),
            ("collectives/routes/peer/a.c", "collectives/routes/nccl/b.h"),
            ("runtime/util/a.c", "tests/sim/sim.h"),
        ):
            said = self.faults({source: f'/* two\nlines */\n#include "{header}"\n'})
            self.assertIn(f"{source}:3: includes {header},", said)

    def test_relative_includes_count(self):
        files = {"runtime/util/a.c": '#include "../ipc/b.h"\n', "runtime/ipc/b.h": ""}
        self.assertIn("includes runtime/ipc/b.h", self.faults(files))

    def test_new_folders_need_a_layer(self):
        self.assertIn("runtime/new/a.c: its folder", self.faults({"runtime/new/a.c": ""}))

    def test_types_defined_twice_are_named(self):
        for code in (
            "typedef struct {\n    struct { int a; } b;\n} twice;",
            "typedef enum { A } twice;",
            "typedef uint64_t twice[4];",
            "typedef void (*twice)(int a,\n    int b);",
            "typedef int twice(void);",
            "struct twice { int a; };",
        ):
            said = self.faults({"component/a.c": code, "messages/b.h": code})
            self.assertIn("component/a.c: the type twice is also defined in messages/b.h", said)

    def test_declarations_comments_and_tests_define_nothing(self):
        code = "typedef struct a a_t; /* typedef int b_t; */"
        files = {"component/a.c": code + "typedef int c_t;", "messages/b.h": code}
        self.assertEqual(self.faults({**files, "tests/c.c": "typedef int c_t;"}), "")

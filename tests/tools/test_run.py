"""`run`, `env` and `tune`: the environment, the exit status and signals."""

import shutil
import signal
import subprocess
from pathlib import Path

from harness import TIMEOUT, ToolTest, mpirun, workload

PATH_VARIABLE = "OMPI_MCA_mca_base_component_path"
MODES = ([], ["--report"])  # the command replaces us in the first, and is our child in the second


def installed_prefix() -> Path:
    return Path(shutil.which("ompi-nccl") or "").resolve().parents[1]


class Environment(ToolTest):
    def component_path(self, *options: str, **variables: str) -> list:
        done = self.tool("run", *options, "printenv", PATH_VARIABLE, **variables)
        return done.stdout.strip().split(":")

    def test_plugins_load_and_nothing_warns(self):
        done = self.tool("run", "ompi_info")
        self.assertRegex(done.stdout, r"MCA coll: nccl")
        self.assertRegex(done.stdout, r"MCA coll: tuned")
        self.assertEqual(done.stderr, "")

    def test_a_job_is_silent(self):
        self.use_gpu()
        self.assertEqual(self.tool("run", *mpirun(), *workload("overlap")).stderr, "")

    def test_env_gives_what_run_gives(self):
        options = '--strict --report-dir "it\'s \\$here"'
        by_env = self.start("sh", "-c", f'eval "$(ompi-nccl env {options})" && printenv')
        by_run = self.start("sh", "-c", f"ompi-nccl run {options} printenv")
        settings = [
            {line for line in done.stdout.splitlines() if "_MCA_" in line}
            for done in (by_env, by_run)
        ]
        self.assertEqual(*settings)
        self.assertIn(f"OMPI_MCA_coll_nccl_report_dir={self.folder}/it's $here", settings[0])
        self.assertIn("OMPI_MCA_coll_nccl_strict=1", settings[0])

    def test_nesting_changes_nothing(self):
        once = self.tool("env").stdout
        self.assertEqual(self.tool("run", "ompi-nccl", "run", "ompi-nccl", "env").stdout, once)

    def test_own_component_path_stays(self):
        plugins = self.component_path()[0]
        self.assertEqual(self.component_path(**{PATH_VARIABLE: "/a:/b"}), [plugins, "/a", "/b"])
        self.write(f"{self.home}/.openmpi/mca-params.conf", "mca_base_component_path = /c:/d\n")
        self.assertEqual(self.component_path(), [plugins, "/c", "/d"])
        self.write("site.conf", "mca_base_component_path = /e\n")
        self.assertEqual(self.component_path("--params", "site.conf"), [plugins, "/e"])

    def test_parameter_precedence(self):
        names = ["priority", "warn_after", "fail_after", "verbose"]
        lines = [f"coll_nccl_{name} = {{0}}\n" for name in names]
        self.write(f"{self.home}/.openmpi/mca-params.conf", "".join(lines).format(8))
        self.write("first.conf", "# tuned\n\n" + "".join(lines[1:]).format(16))
        self.write("second.conf", "".join(lines[2:]).format(32))
        listing = self.tool(
            *("run", "--params", "first.conf", "--params", "second.conf"),
            *("ompi_info", "--parsable", "--level", "9", "--param", "coll", "nccl"),
            OMPI_MCA_coll_nccl_verbose="64",
        ).stdout
        for name, value in zip(names, (8, 16, 32, 64)):
            self.assertIn(f":coll_nccl_{name}:value:{value}\n", listing)

    def test_parameter_files_as_typed(self):
        typed = {
            "scratch_size": ("16384  # note", "16384"),
            "warn_after": ('"30"', "30"),
            "route": ("'shared' # always", "shared"),
            "report_dir": ("runs/try #1", "'runs/try #1'"),
        }
        lines = [f"coll_nccl_{name} = {text}\r\n" for name, (text, _) in typed.items()]
        (self.folder / "typed.conf").write_bytes(("\ufeff// mine\r\n" + "".join(lines)).encode())
        done = self.tool("env", "--params", "typed.conf")
        self.assertEqual(done.stderr, "")
        for name, (_, value) in typed.items():
            self.assertIn(f"export OMPI_MCA_coll_nccl_{name}={value}\n", done.stdout)

    def test_parameter_files_as_saved(self):
        clean = "coll_nccl_route = staged # slow\n\ncoll_nccl_library = /d\u00e9j\u00e0 vu/n.so\n"
        results = set()
        for text in (
            clean,
            "\ufeff" + clean,
            clean.replace("\n", "\r\n"),
            clean.replace("\n", "\r"),
            clean.replace(" = ", "\u00a0=\u00a0").replace(" #", "\u00a0#"),
            clean.replace("\n", "\u202f\n\u00a0").replace(" = ", "\t=\u3000"),
            clean.rstrip(),
        ):
            (self.folder / "saved.conf").write_bytes(text.encode())
            results.add(self.tool("env", "--params", "saved.conf").stdout)
        (result,) = results
        self.assertIn("export OMPI_MCA_coll_nccl_route=staged\n", result)
        self.assertIn("export OMPI_MCA_coll_nccl_library='/d\u00e9j\u00e0 vu/n.so'\n", result)

    def test_invisible_faults_are_named(self):
        for content, words in (
            ("coll_nccl_strict = 1\n".encode("utf-16"), "perhaps UTF-16"),
            ("coll_nccl_strict = \u200b1\n".encode(), r":1: '\u200b1' has an invisible"),
            ("coll_nccl_strict =\u00a01\n".encode("latin-1"), "has an invisible"),
            ("# joined\n\ufeffcoll_nccl_strict = 1\n".encode(), r"not '\ufeffcoll_nccl_strict"),
        ):
            (self.folder / "odd.conf").write_bytes(content)
            self.assertIn(words, self.tool("env", "--params", "odd.conf", status=2).stderr)

    def test_misspelt_parameter(self):
        self.write("typo.conf", "coll_nccl_stricct = 1\nsomeone_elses = 1\n")
        said = self.tool("env", "--params", "typo.conf").stderr
        self.assertIn("no parameter coll_nccl_stricct; did you mean coll_nccl_strict?", said)
        self.assertNotIn("someone_elses", said)

    def test_results_survive_a_command_that_does_not_start(self):
        kept = [self.write(name, "earlier") for name in ("old.json", "trace.json")]
        self.tool("run", "-o", "old.json", "--trace", "trace.json", "nosuchcommand", status=127)
        self.assertEqual([path.read_text() for path in kept], ["earlier"] * 2)

    def test_bad_parameter_files(self):
        self.write("bad.conf", "coll_nccl_strict = 1\nwhat is this\n")
        self.assertIn(
            "bad.conf:2: expected", self.tool("env", "--params", "bad.conf", status=2).stderr
        )
        self.assertIn("cannot read", self.tool("env", "--params", "absent", status=2).stderr)

    def test_settings_reach_another_node(self):
        # The other node is a daemon on this one, started with a bare environment as by ssh.
        self.need_open_mpi_5()
        kept = "HOME PATH LD_LIBRARY_PATH OPAL_PREFIX PMIX_PREFIX PRTE_PREFIX".split()
        login = " ".join(f'{name}="${name}"' for name in kept if name in self.environment)
        agent = self.write(
            "agent", f'#!/bin/sh\nshift\ntouch used\nexec env -i {login} sh -c "$*"\n', 0o755
        )
        remote = ["--host", "127.0.0.2", "--prtemca", "plm_ssh_agent", str(agent)]
        done = self.tool("run", "--strict", *mpirun(1), *remote, "printenv")
        self.assertTrue((self.folder / "used").exists())
        self.assertIn(f"{PATH_VARIABLE}={':'.join(self.component_path())}\n", done.stdout)
        self.assertIn("OMPI_MCA_coll_nccl_strict=1\n", done.stdout)
        self.assertIn("PMIX_MCA_mca_base_component_path=:\n", done.stdout)
        self.assertEqual(done.stderr, "")

    def test_install_can_move(self):
        prefix, moved = installed_prefix(), self.folder / "moved here"
        for part in [*prefix.glob("*/ompi-nccl"), *prefix.glob("lib/*/ompi-nccl")]:
            target = moved / part.relative_to(prefix)
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if part.is_dir() else shutil.copy)(part, target)
        (self.folder / "link").symlink_to(moved / "bin/ompi-nccl")
        path = self.start("./link", "run", "printenv", PATH_VARIABLE).stdout
        self.assertTrue(path.startswith(str(moved)), path)
        self.assertRegex(self.start("./link", "doctor").stdout, r"ok +Plug-ins")
        self.assertEqual(list(moved.rglob("__pycache__")), [])

    def test_opal_prefix_names_open_mpi(self):
        answer = "mca:mca:base:param:mca_base_component_path"
        script = f"#!/bin/sh\necho {answer}:value:/moved\necho {answer}:source:file\n"
        self.write("ompi/bin/ompi_info", script, 0o755)
        self.assertEqual(self.component_path(OPAL_PREFIX=str(self.folder / "ompi"))[1:], ["/moved"])


class Command(ToolTest):
    def test_arguments_pass_untouched(self):
        words = ["--report", "--help", "--", "-o", "a b", "", "--strict"]
        for mode in (*MODES, ["--"]):
            done = self.tool("run", *mode, "printf", r"%s\n", *words)
            self.assertEqual(done.stdout.split("\n")[:-1], words)

    def test_exit_status(self):
        self.write("text", "")
        for mode in MODES:
            self.tool("run", *mode, "sh", "-c", "exit 42", status=42)
            self.tool("run", *mode, "sh", "-c", "kill -KILL $$", status=-signal.SIGKILL)
            self.tool("run", *mode, "sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)
            self.assertIn("cannot run ./no", self.tool("run", *mode, "./no", status=127).stderr)
            self.tool("run", *mode, "./text", status=126)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["text"])

    def test_signals_reach_the_command(self):
        for mode in MODES:
            for number in signal.SIGTERM, signal.SIGINT, signal.SIGUSR1:
                script = (
                    "import signal, sys;"
                    f"signal.pthread_sigmask(signal.SIG_BLOCK, [{int(number)}]);"
                    f"print(flush=True); sys.exit(signal.sigwait([{int(number)}]) + 10)"
                )
                with subprocess.Popen(
                    ["ompi-nccl", "run", *mode, "python3", "-c", script],
                    cwd=self.folder,
                    env=self.environment,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                ) as job:
                    job.stdout.readline()
                    job.send_signal(number)
                    self.assertEqual(job.wait(TIMEOUT), number + 10)

    def test_strict_makes_staging_an_error(self):
        self.use_gpu()
        self.tool("run", "--strict", *mpirun(), *workload("overlap"))
        done = self.tool("run", "--strict", *mpirun(), *workload("routes"), status=None)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("user-defined op", done.stderr)


class Usage(ToolTest):
    def test_version_and_help(self):
        self.assertRegex(self.tool("--version").stdout, r"^ompi-nccl \d+\.\d+\.\d+ for Open MPI \d")
        for command in "run", "env", "report", "doctor", "tune":
            self.assertIn(f"\n    {command} ", self.tool("--help").stdout)
            self.assertIn("usage:", self.tool(command, "--help").stdout)

    def test_tune_is_the_benchmark(self):
        direct = self.start("ompi-nccl-bench", "tune", "--help").stdout
        self.assertEqual(self.tool("tune", "--help").stdout, direct)

    def test_man_page_has_every_option(self):
        page = (installed_prefix() / "share/man/man1/ompi-nccl.1").read_text().replace("\\-", "-")
        words = self.tool("run", "--help").stdout.split()
        options = {word.strip(",") for word in words if word.startswith("--")}
        self.assertIn("--report=json", options)
        self.assertEqual([option for option in options if option not in page], [])

    def test_mistakes_are_named(self):
        for arguments, words in (
            ([], "COMMAND"),
            (["fly"], "invalid choice"),
            (["run"], "needs a command"),
            (["run", "--report=xml", "true"], "'xml' is not a report format"),
            (["run", "-o", "absent/report", "touch", "ran"], "cannot write absent/report"),
            (["run", "--trace", ".", "touch", "ran"], "cannot write ."),
            (["env", "--report-dir", "/dev/null/records"], "Not a directory"),
        ):
            self.assertIn(words, self.tool(*arguments, status=2).stderr)
        self.assertFalse((self.folder / "ran").exists())

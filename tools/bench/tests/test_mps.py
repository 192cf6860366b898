"""The private MPS daemon, with a shell script in the place of its control program."""

import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from ompi_nccl.errors import UserError
from ompi_nccl.mps import MPS_CONTROL, private_mps, restart_private_mps

PIPES = "CUDA_MPS_PIPE_DIRECTORY"


class PrivateMps(unittest.TestCase):
    def install(self, script: str) -> Path:
        """Returns the file that the script knows as $LOG."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        control, log = Path(folder.name, MPS_CONTROL), Path(folder.name, "log")
        control.write_text(f"#!/bin/sh\n{script}\n")
        control.chmod(0o700)
        variables = mock.patch.dict(os.environ, {"PATH": folder.name, "LOG": str(log), PIPES: "x"})
        variables.start()
        self.addCleanup(variables.stop)
        return log

    def test_only_its_own_daemon_is_stopped_also_after_an_error(self) -> None:
        log = self.install(f'read -r order; echo "$1$order ${PIPES}" >>"$LOG"')
        with self.assertRaises(KeyboardInterrupt), private_mps():
            inside = os.environ[PIPES]
            raise KeyboardInterrupt
        self.assertEqual(log.read_text().splitlines(), [f"-d {inside}", f"quit -t 10 {inside}"])
        self.assertEqual(os.environ[PIPES], "x")
        self.assertFalse(Path(inside).exists())

    def test_a_restart_keeps_the_folder(self) -> None:
        log = self.install(f'read -r order; echo "$1$order ${PIPES}" >>"$LOG"')
        with private_mps():
            inside = os.environ[PIPES]
            restart_private_mps()
        self.assertEqual(log.read_text().splitlines(), [f"-d {inside}", f"quit -t 10 {inside}"] * 2)

    def test_a_daemon_that_does_not_start_is_explained(self) -> None:
        self.install("echo no driver; exit 1")
        with self.assertRaisesRegex(UserError, r"failed \(no driver\)"), private_mps():
            self.fail("the block ran")
        self.assertEqual(os.environ[PIPES], "x")

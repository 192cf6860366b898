"""`run --trace`: a file that Perfetto draws properly."""

import struct

from harness import SUM_BYTES, ToolTest, mpirun, sites_in, workload


class Trace(ToolTest):
    def trace(self, case, status=0):
        """The slices of each rank."""
        self.use_gpu()
        done = self.tool("run", "--trace", "t.json", *mpirun(), *workload(case), status=status)
        self.sites = sites_in(done.stdout)
        events = self.load("t.json")["traceEvents"]
        tracks = [event for event in events if event["name"] == "process_name"]
        self.assertEqual([track["args"]["name"][:7] for track in tracks], ["rank 0 ", "rank 1 "])
        return [[e for e in events if e["pid"] == t["pid"] and e["ph"] != "M"] for t in tracks]

    def assert_no_crossing(self, slices):
        ends = {}
        for event in slices:
            self.assertGreater(event["ts"], ends.get(event["tid"], 0))
            ends[event["tid"]] = event["ts"] + event["dur"]

    def test_one_track_per_rank_on_one_clock(self):
        ranks = self.trace("routes")
        for slices in ranks:
            self.assertEqual(
                [e["cat"] for e in slices], ["shared"] * 10 + ["staged"] * 3 + ["pass"] * 2
            )
            self.assertEqual(len({event["tid"] for event in slices}), 1)
            self.assert_no_crossing(slices)
            self.assert_fields(
                slices[10]["args"],
                site=self.sites["user"],
                reason="user-defined op",
                bytes=SUM_BYTES,
                communicator="MPI_COMM_WORLD",
            )
        # No rank leaves an Allreduce before the other has entered it.
        first, second = ranks[0][0], ranks[1][0]
        self.assertLess(first["ts"], second["ts"] + second["dur"])
        self.assertLess(second["ts"], first["ts"] + first["dur"])

    def test_overlapping_calls_get_lanes_and_names_stay_text(self):
        slices = self.trace("overlap")[0]
        self.assertEqual([e["name"] for e in slices], ["MPI_Iallreduce"] * 3 + ["MPI_Allreduce"])
        self.assertEqual(len({event["tid"] for event in slices}), 3)
        self.assertEqual(slices[3]["tid"], slices[0]["tid"])
        self.assert_no_crossing(slices)
        self.assertEqual(slices[0]["args"]["communicator"], 'a "b"\\\n\x1b\\xff\u00e9')

    def test_threads(self):
        for slices in self.trace("threads"):
            self.assertEqual(sum(event["name"] == "MPI_Allreduce" for event in slices), 100)
            self.assert_no_crossing(slices)

    def test_call_that_never_ended_stays_open(self):
        self.assert_fields(self.trace("crash", status=137)[0][-1], name="MPI_Ibcast", ph="B")

    def test_file_is_capped(self):
        self.use_simulator()
        self.tool("run", "--trace-dir", "t", *mpirun(1), *workload("flood", "--calls=1100000"))
        (file,) = self.folder.glob("t/*.trace")
        self.assertLessEqual(file.stat().st_size, 48 << 20)
        with file.open("rb") as records:
            (dropped,) = struct.unpack("=32xQ", records.read(40))
        self.assertTrue(50_000 < dropped <= 100_000, dropped)

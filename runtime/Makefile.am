# One shared library, so that all plug-ins see the same state for each device.
plugin_LTLIBRARIES = libompi_nccl_runtime.la

libompi_nccl_runtime_la_SOURCES = \
	runtime.c runtime.h \
	cuda/context_wait.c cuda/context_wait.h \
	cuda/dispatch.c cuda/dispatch.h \
	cuda/driver.c cuda/driver.h \
	cuda/event.c cuda/event.h \
	cuda/gate.c cuda/gate.h \
	cuda/gpu.c cuda/gpu.h \
	cuda/hooks.c cuda/hooks.h \
	cuda/host_memory.c cuda/host_memory.h \
	cuda/idle.c cuda/idle.h \
	cuda/job.c cuda/job.h \
	cuda/managed.c cuda/managed.h \
	cuda/nccl_library.c cuda/nccl_library.h \
	cuda/order.c cuda/order.h \
	cuda/pointer.c cuda/pointer.h \
	cuda/settings.c cuda/settings.h \
	cuda/region.c cuda/region.h \
	cuda/side_work.c cuda/side_work.h \
	cuda/streams.c cuda/streams.h \
	datatype/block.c datatype/block.h \
	datatype/layout.c datatype/layout.h \
	datatype/packing.c datatype/packing.h \
	datatype/reduction.c datatype/reduction.h \
	datatype/survey.c datatype/survey.h \
	datatype/totals.c datatype/totals.h \
	ipc/eligibility.c \
	ipc/exports.c ipc/exports.h \
	ipc/files.c ipc/files.h \
	ipc/handles.c ipc/handles.h \
	ipc/imports.c ipc/imports.h \
	ipc/mapping_table.c ipc/mapping_table.h \
	ipc/mappings.c ipc/mappings.h \
	ipc/peer_access.c ipc/peer_access.h \
	ipc/rdma_flush.c \
	ipc/reaper.c ipc/reaper.h \
	ipc/reclaim.c ipc/reclaim.h \
	kernels/arguments.h \
	kernels/bfloat16.h \
	kernels/exchange.c kernels/exchange.h kernels/exchange_arguments.h \
	kernels/launcher.c kernels/launcher.h \
	kernels/module.c kernels/module.h \
	kernels/reductions.h \
	kernels/replay.c kernels/replay.h \
	memory/host_scratch.c memory/host_scratch.h \
	memory/pinned.c memory/pinned.h \
	memory/scratch.c memory/scratch.h \
	observe/call_site.c \
	observe/counters.c observe/counters.h \
	observe/cuda_use.c observe/cuda_use.h \
	observe/journal.c observe/journal.h \
	observe/observation.h \
	observe/observer.c observe/observer.h \
	observe/python_site.c observe/python_site.h \
	observe/python_stack.c observe/python_stack.h \
	observe/recorder.c observe/recorder.h \
	observe/records.h \
	observe/send_reasons.h \
	observe/sends.c observe/sends.h \
	observe/usage.c observe/usage.h \
	progress/background.c progress/background.h \
	progress/nccl_start.c progress/nccl_start.h \
	progress/progress.c progress/progress.h \
	progress/worklist.h \
	shm/arena.c shm/arena.h \
	shm/segment.c shm/segment.h \
	topology/network.c topology/network.h \
	topology/numa.c topology/numa.h \
	topology/nvml.c topology/nvml.h \
	transfer/batch.c transfer/batch.h \
	transfer/claim.c transfer/claim.h \
	transfer/copier.c transfer/copier.h \
	transfer/end.h \
	transfer/failure.c \
	transfer/host_copy.c transfer/host_copy.h \
	transfer/flags.c transfer/flags.h \
	transfer/stalls.c transfer/stalls.h \
	transfer/takeover.c transfer/takeover.h \
	transfer/takeover_bfloat16.c transfer/takeover_bfloat16.h \
	transfer/transfer.c transfer/transfer.h \
	util/abi.c util/abi.h \
	util/clock.h \
	util/export.h \
	util/hash.h \
	util/help.c util/help.h \
	util/history.c util/history.h \
	util/invariant.h \
	util/limits.c util/limits.h \
	util/lock.c util/lock.h \
	util/parameters.c util/parameters.h \
	util/symbols.c util/symbols.h
libompi_nccl_runtime_la_LDFLAGS = -avoid-version -Wl,-z,nodelete -Wl,-Bsymbolic-functions
libompi_nccl_runtime_la_LIBADD = $(OMPI_LIBS) $(HWLOC_LIBS) -ldl

AM_CPPFLAGS = -I$(top_srcdir) $(OMPI_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(WARNING_CFLAGS) $(LTO_FLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden -fno-plt -pthread \
	-Wa,-I$(top_srcdir)

kernel_headers = kernels/access.cuh kernels/elements.cuh kernels/platform.cuh kernels/arguments.h \
	kernels/reductions.h kernels/bfloat16.cuh kernels/bfloat16.h

# Without fused multiply-add, complex products round as they do on the host.
compile_kernels = $(NVCC) $(NVCC_ARCH_FLAGS) --threads 0 -std=c++17 -fmad=false \
	-Xfatbin -compress-all -I$(top_srcdir) -fatbin -o $@

kernels.fatbin: kernels/kernels.cu $(kernel_headers)
	$(AM_V_GEN)$(compile_kernels) $(srcdir)/kernels/kernels.cu

exchange_headers = kernels/exchange_chunks.cuh kernels/exchange_links.cuh kernels/exchange_packets.cuh \
	kernels/exchange_convert.cuh
exchange.fatbin: kernels/exchange.cu kernels/exchange_arguments.h $(exchange_headers) $(kernel_headers)
	$(AM_V_GEN)$(compile_kernels) $(srcdir)/kernels/exchange.cu

# These embed a file each, by assembler code that link-time optimisation would misplace.
kernels/exchange.lo kernels/module.lo util/help.lo: LTO_FLAGS =
kernels/exchange.lo: exchange.fatbin
kernels/module.lo: kernels.fatbin
util/help.lo: util/help-runtime.txt

EXTRA_DIST = $(kernel_headers) $(exchange_headers) kernels/exchange.cu kernels/kernels.cu \
	util/help-runtime.txt
CLEANFILES = exchange.fatbin kernels.fatbin

bin_SCRIPTS = ompi-nccl
dist_man_MANS = ompi-nccl.1

packagedir = $(pkgdatadir)/ompi_nccl
dist_package_DATA = \
	ompi_nccl/__init__.py \
	ompi_nccl/cli.py \
	ompi_nccl/environment.py \
	ompi_nccl/errors.py \
	ompi_nccl/frameworks.py \
	ompi_nccl/installation.py \
	ompi_nccl/mps.py \
	ompi_nccl/options.py \
	ompi_nccl/parameter_files.py \
	ompi_nccl/process.py \
	ompi_nccl/records.py \
	ompi_nccl/results.py \
	ompi_nccl/summary.py \
	ompi_nccl/symbols.py \
	ompi_nccl/text.py \
	ompi_nccl/text_report.py \
	ompi_nccl/trace.py

doctor_packagedir = $(packagedir)/doctor
dist_doctor_package_DATA = \
	ompi_nccl/doctor/__init__.py \
	ompi_nccl/doctor/facts.py \
	ompi_nccl/doctor/finding.py \
	ompi_nccl/doctor/job.py \
	ompi_nccl/doctor/machine.py \
	ompi_nccl/doctor/program.py

# Reports point to this page. Packagers may compress or drop what is in the folder for documents.
pkgdata_DATA = $(top_srcdir)/docs/frameworks.md

pkglibexec_PROGRAMS = doctor/doctor
doctor_doctor_SOURCES = \
	doctor/facts.c doctor/facts.h doctor/machine.c doctor/machine.h doctor/main.c \
	doctor/self_test.c doctor/self_test.h
doctor_doctor_CPPFLAGS = -I$(top_srcdir) $(MPI_CPPFLAGS) $(CUDA_CPPFLAGS)
doctor_doctor_CFLAGS = $(WARNING_CFLAGS) $(HWLOC_CFLAGS)
doctor_doctor_LDFLAGS = -Wl,-rpath,'$$ORIGIN'/$$($(relative_to)='$(pkglibexecdir)' '$(plugindir)')
doctor_doctor_LDADD = $(MPI_LIBS) $(top_builddir)/runtime/libompi_nccl_runtime.la $(HWLOC_LIBS)

EXTRA_DIST = ompi-nccl.in update-parameters-page
CLEANFILES = ompi-nccl

# Programs know their folders only relative to themselves, so that the install can move.
relative_to = realpath --canonicalize-missing --no-symlinks --relative-to
from_bindir = $(relative_to)='$(bindir)'

ompi-nccl: ompi-nccl.in Makefile
	$(AM_V_GEN)sed -e 's|%version%|$(PACKAGE_VERSION)|' \
	    -e 's|%ompi_version%|$(OMPI_VERSION)|' \
	    -e 's|%ompi_info%|$(OMPI_INFO)|' \
	    -e "s|%pkgdatadir%|$$($(from_bindir) '$(pkgdatadir)')|" \
	    -e "s|%plugindir%|$$($(from_bindir) '$(plugindir)')|" \
	    -e "s|%pkglibexecdir%|$$($(from_bindir) '$(pkglibexecdir)')|" \
	    $(srcdir)/ompi-nccl.in >$@ && chmod +x $@

uninstall-hook:
	-rmdir '$(DESTDIR)$(doctor_packagedir)' '$(DESTDIR)$(packagedir)' \
	    '$(DESTDIR)$(pkgdatadir)' '$(DESTDIR)$(pkglibexecdir)'

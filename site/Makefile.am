# Modules takes a file's name for its version.
modulefiledir = $(datadir)/modulefiles/ompi-nccl
modulefile_DATA = $(PACKAGE_VERSION)

$(PACKAGE_VERSION): modulefile.in Makefile
	$(AM_V_GEN)sed -e 's|%openmpi%|$(OMPI_VERSION)|' -e 's|%bindir%|$(bindir)|' \
	    -e 's|%mandir%|$(mandir)|' -e 's|%libdir%|$(libdir)|' -e 's|%plugindir%|$(plugindir)|' \
	    $(srcdir)/modulefile.in >$@

EXTRA_DIST = modulefile.in spack_repo
CLEANFILES = $(PACKAGE_VERSION)

bin_SCRIPTS = ompi-nccl
dist_man_MANS = ompi-nccl.1

packagedir = $(pkgdatadir)/ompi_nccl
dist_package_DATA = \
	ompi_nccl/__init__.py \
	ompi_nccl/cli.py \
	ompi_nccl/environment.py \
	ompi_nccl/errors.py \
	ompi_nccl/installation.py \
	ompi_nccl/process.py

EXTRA_DIST = ompi-nccl.in
CLEANFILES = ompi-nccl

# The script knows its folders only relative to itself, so that the install can move.
from_bindir = realpath --canonicalize-missing --no-symlinks --relative-to='$(bindir)'

ompi-nccl: ompi-nccl.in Makefile
	$(AM_V_GEN)sed -e 's|%version%|$(PACKAGE_VERSION)|' \
	    -e 's|%ompi_version%|$(OMPI_VERSION)|' \
	    -e 's|%ompi_info%|$(OMPI_INFO)|' \
	    -e "s|%pkgdatadir%|$$($(from_bindir) '$(pkgdatadir)')|" \
	    -e "s|%plugindir%|$$($(from_bindir) '$(plugindir)')|" \
	    -e "s|%pkglibexecdir%|$$($(from_bindir) '$(pkglibexecdir)')|" \
	    $(srcdir)/ompi-nccl.in >$@ && chmod +x $@

uninstall-hook:
	-rmdir '$(DESTDIR)$(packagedir)' '$(DESTDIR)$(pkgdatadir)' '$(DESTDIR)$(pkglibexecdir)'

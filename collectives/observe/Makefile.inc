observe_sources = \
	observe/call_name.c observe/call_name.h \
	observe/call_site.c observe/call_site.h \
	observe/counters.c observe/counters.h \
	observe/journal.c observe/journal.h \
	observe/log.c observe/log.h \
	observe/observe.c observe/observe.h observe/outcome.h \
	observe/ranges.c observe/ranges.h \
	observe/recorder.c observe/recorder.h observe/records.h \
	observe/watchers.c observe/watchers.h

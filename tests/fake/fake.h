/* What a test program may do to the fake kernel that it is linked with. */
#ifndef FAKE_H
#define FAKE_H

#include <stdint.h>

/* Lets this many events happen in the calling thread. Under half a counter's range at a time. */
void fake_retire(uint64_t count);
/* Lets others hold this many counters from now on, as the word held= does from the start. */
void fake_hold(unsigned counters);

/* How often a counter was read each way, and how often a page was rewritten in mid-read. */
extern volatile unsigned long fake_rdpmcs, fake_reads, fake_races;

#endif

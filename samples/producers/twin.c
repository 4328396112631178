/* With and without -DLATE this has the same functions at the same addresses, but the call moves. */
volatile int sink;

void step(void) { sink++; }

int main(void) {
#ifndef LATE
    step();
#endif
    sink++, sink++, sink++, sink++;
#ifdef LATE
    step();
#endif
    return 0;
}

/* Compiled twice, so that `helper` is in another file and is inlined only at link time. `outer` is
   called 1,000 times. */
void helper(void);

#ifdef HELPER
volatile int sink;
void helper(void) { sink++; }
#else
__attribute__((noinline)) void outer(void) {
    helper();
    helper();
}

int main(void) {
    for (int i = 0; i < 1000; i++) outer();
    return 0;
}
#endif

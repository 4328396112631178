/* No function calls another, so there are no arcs. */
volatile unsigned long sink;
int main(void) { for (unsigned long i = 0; i < 300000000; i++) sink += i; return 0; }

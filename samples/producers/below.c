/* -O2 puts `main` and the cold function before `_start`. */
volatile unsigned long sink;
__attribute__((noinline)) void leaf(void) { for (int i = 0; i < 100000000; i++) sink += i; }
__attribute__((noinline, cold)) void rare(void) { sink++; }
__attribute__((noinline)) void mid(void) { leaf(); rare(); sink++; }
int main(void) { for (int k = 0; k < 5; k++) { for (int i = 0; i < 300000000; i++) sink += i; mid(); } return 0; }

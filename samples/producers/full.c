/* 500 call sites, which is more than the arc table of so small a program holds. */
volatile int sink;
void leaf(void){sink++;}
void late(void){sink++;}
#define A leaf();leaf();leaf();leaf();leaf();leaf();leaf();leaf();leaf();leaf();
#define B A A A A A A A A A A
int main(void){ B B B B B for(int i=0;i<1000;i++) late(); return 0; }

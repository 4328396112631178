/* A MinGW program that imports from cygwin1.dll, as each of Cygwin's does. */
#ifdef STAND_IN_DLL
void cygwin_internal(void) {}
#else
void cygwin_internal(void);
void leaf(void) { cygwin_internal(); }
int main(void) {
    leaf();
    return 0;
}
#endif

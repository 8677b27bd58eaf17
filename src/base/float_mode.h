// The library computes in the default floating-point mode, whatever its caller's is: it rounds to
// nearest, keeps denormals and never traps. Each public call that computes enters and leaves it.
#ifndef ULNA_BASE_FLOAT_MODE_H
#define ULNA_BASE_FLOAT_MODE_H

#include <fenv.h>

// C23's modes cost a few nanoseconds to switch, where a whole environment costs a hundred.
#ifdef FE_DFL_MODE
typedef femode_t ulna_float_mode;

static inline ulna_float_mode ulna_float_mode_enter(void) {
    femode_t callers;
    fegetmode(&callers);
    fesetmode(FE_DFL_MODE);
    return callers;
}

static inline void ulna_float_mode_leave(const ulna_float_mode *callers) {
    fesetmode(callers);
}
#else
typedef fenv_t ulna_float_mode;

static inline ulna_float_mode ulna_float_mode_enter(void) {
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}

static inline void ulna_float_mode_leave(const ulna_float_mode *callers) {
    fesetenv(callers);
}
#endif

#endif

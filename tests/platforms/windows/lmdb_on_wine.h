/* Included before each C file of a build that is to run under Wine. It changes only LMDB.
 *
 * LMDB maps more than its file holds, and commits pages as it goes. Wine can do neither with a file.
 * nearcast gives the file its whole length anyway, so here LMDB maps just that, and commits nothing. */
#ifdef MDB_IDL_LOGN
#include <windows.h>
#define MDB_FIXEDSIZE
#define VirtualAlloc(address, ...) (address)
#endif

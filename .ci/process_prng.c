/* Programs written in Rust, such as Polars and uv, get their random bytes from ProcessPrng.
   Wine 8 lacks it, so .ci/wine builds this file as bcryptprimitives.dll. */
#include <windows.h>
#include <bcrypt.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T length)
{
    NTSTATUS status = BCryptGenRandom(NULL, buffer, length, BCRYPT_USE_SYSTEM_PREFERRED_RNG);
    return BCRYPT_SUCCESS(status);
}

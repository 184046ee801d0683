// A Python process has one libstdc++, and it is the system's if another extension was imported first. This file holds
// the few functions that our compiler calls and that GCC 12's library lacks, so that one will do.
#include <charconv>
#include <exception>
#include <ios>
#include <string>

#include <cxxabi.h>

template void std::string::_M_replace_cold(char*, size_type, const char*, size_type, size_type);

#pragma GCC visibility push(hidden)
namespace regraft::older_libstdcxx {

// A newer library sets up the standard streams itself, and <iostream> names this symbol to make sure of one.
void require_streams() asm("_ZSt21ios_base_library_initv");
void require_streams() {}
const std::ios_base::Init kStreams;  // NOLINT(bugprone-throwing-static-initialization): as <iostream> used to

[[noreturn]] void call_terminate(void* exception) noexcept asm("__cxa_call_terminate");
void call_terminate(void* exception) noexcept {
  // So that the terminate handler can tell what was thrown.
  if (exception) abi::__cxa_begin_catch(exception);
  std::terminate();
}

#ifdef __x86_64__
// std::format refers to these whatever it is given. regraft has no 128-bit floats.
std::to_chars_result quad_to_chars(char* first, char* last, __float128 value) asm("_ZSt8to_charsPcS_DF128_");
std::to_chars_result quad_to_chars(char* first, char* last, __float128 value,
                                   std::chars_format format) asm("_ZSt8to_charsPcS_DF128_St12chars_format");
std::to_chars_result quad_to_chars(char* first, char* last, __float128 value, std::chars_format format,
                                   int precision) asm("_ZSt8to_charsPcS_DF128_St12chars_formati");

std::to_chars_result quad_to_chars(char* first, char* last, __float128 value) {
  return std::to_chars(first, last, static_cast<long double>(value));
}
std::to_chars_result quad_to_chars(char* first, char* last, __float128 value, std::chars_format format) {
  return std::to_chars(first, last, static_cast<long double>(value), format);
}
std::to_chars_result quad_to_chars(char* first, char* last, __float128 value, std::chars_format format, int precision) {
  return std::to_chars(first, last, static_cast<long double>(value), format, precision);
}
#endif

}  // namespace regraft::older_libstdcxx
#pragma GCC visibility pop

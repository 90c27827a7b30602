// glog's CHECK and LOG, which came with ATen. What today's ATen or the source has defined already stays.
//
// A check that fails raises, where it used to end the process. Only warnings and errors are printed.
#pragma once

#include <c10/util/Exception.h>

#include <iostream>
#include <sstream>

namespace opforge::logging {

enum Level { kINFO, kWARNING, kERROR, kFATAL };
inline int lowest_printed = kWARNING;

// `&` binds less tightly than `<<`, so these get the whole message.
struct Raise {
  [[noreturn]] void operator&(const std::ostream& message) const {
    TORCH_CHECK(false, static_cast<const std::ostringstream&>(message).str());
    __builtin_trap();
  }
};

struct Print {
  int level;
  void operator&(const std::ostream& message) const {
    if (level == kFATAL) Raise() & message;
    if (level >= lowest_printed) std::cerr << static_cast<const std::ostringstream&>(message).str() << std::endl;
  }
};

template <typename Pointer>
Pointer not_null(Pointer&& pointer, const char* name) {
  TORCH_CHECK(pointer != nullptr, "Check failed: ", name, " is null");
  return std::forward<Pointer>(pointer);
}

}  // namespace opforge::logging

#define OPFORGE_MESSAGE ::std::ostringstream().flush()
#define OPFORGE_LOG(level, condition) \
  !(condition) ? (void)0 : ::opforge::logging::Print{::opforge::logging::level} & OPFORGE_MESSAGE
#define OPFORGE_REQUIRE(condition, words) \
  (condition) ? (void)0 : ::opforge::logging::Raise() & OPFORGE_MESSAGE << "Check failed: " words " "
#define OPFORGE_COMPARE(a, sign, b) OPFORGE_REQUIRE((a)sign(b), #a " " #sign " " #b)

#ifdef NDEBUG
#define OPFORGE_WHEN_DEBUGGING while (false)
#else
#define OPFORGE_WHEN_DEBUGGING
#endif

#ifndef LOG
#define LOG(level) OPFORGE_LOG(k##level, true)
#endif
#ifndef LOG_IF
#define LOG_IF(level, condition) OPFORGE_LOG(k##level, condition)
#endif
#ifndef VLOG
#define VLOG(depth) OPFORGE_LOG(kINFO - (depth), true)
#endif
#ifndef DLOG
#define DLOG(level) OPFORGE_WHEN_DEBUGGING OPFORGE_LOG(k##level, true)
#endif
#ifndef CHECK
#define CHECK(condition) OPFORGE_REQUIRE(condition, #condition)
#endif
#ifndef DCHECK
#define DCHECK(condition) OPFORGE_WHEN_DEBUGGING OPFORGE_REQUIRE(condition, #condition)
#endif
#ifndef CHECK_NOTNULL
#define CHECK_NOTNULL(pointer) ::opforge::logging::not_null(pointer, #pointer)
#endif

#ifndef CHECK_EQ
#define CHECK_EQ(a, b) OPFORGE_COMPARE(a, ==, b)
#endif
#ifndef CHECK_NE
#define CHECK_NE(a, b) OPFORGE_COMPARE(a, !=, b)
#endif
#ifndef CHECK_LT
#define CHECK_LT(a, b) OPFORGE_COMPARE(a, <, b)
#endif
#ifndef CHECK_LE
#define CHECK_LE(a, b) OPFORGE_COMPARE(a, <=, b)
#endif
#ifndef CHECK_GT
#define CHECK_GT(a, b) OPFORGE_COMPARE(a, >, b)
#endif
#ifndef CHECK_GE
#define CHECK_GE(a, b) OPFORGE_COMPARE(a, >=, b)
#endif

#ifndef DCHECK_EQ
#define DCHECK_EQ(a, b) OPFORGE_WHEN_DEBUGGING OPFORGE_COMPARE(a, ==, b)
#endif
#ifndef DCHECK_NE
#define DCHECK_NE(a, b) OPFORGE_WHEN_DEBUGGING OPFORGE_COMPARE(a, !=, b)
#endif
#ifndef DCHECK_LT
#define DCHECK_LT(a, b) OPFORGE_WHEN_DEBUGGING OPFORGE_COMPARE(a, <, b)
#endif
#ifndef DCHECK_LE
#define DCHECK_LE(a, b) OPFORGE_WHEN_DEBUGGING OPFORGE_COMPARE(a, <=, b)
#endif
#ifndef DCHECK_GT
#define DCHECK_GT(a, b) OPFORGE_WHEN_DEBUGGING OPFORGE_COMPARE(a, >, b)
#endif
#ifndef DCHECK_GE
#define DCHECK_GE(a, b) OPFORGE_WHEN_DEBUGGING OPFORGE_COMPARE(a, >=, b)
#endif

#ifndef TORCH_CHECK_EQ
#define TORCH_CHECK_EQ(a, b) OPFORGE_COMPARE(a, ==, b)
#endif
#ifndef TORCH_CHECK_NE
#define TORCH_CHECK_NE(a, b) OPFORGE_COMPARE(a, !=, b)
#endif
#ifndef TORCH_CHECK_LT
#define TORCH_CHECK_LT(a, b) OPFORGE_COMPARE(a, <, b)
#endif
#ifndef TORCH_CHECK_LE
#define TORCH_CHECK_LE(a, b) OPFORGE_COMPARE(a, <=, b)
#endif
#ifndef TORCH_CHECK_GT
#define TORCH_CHECK_GT(a, b) OPFORGE_COMPARE(a, >, b)
#endif
#ifndef TORCH_CHECK_GE
#define TORCH_CHECK_GE(a, b) OPFORGE_COMPARE(a, >=, b)
#endif

// Stands for ATen/Parallel.h. As in ATen, a source that is not compiled with OpenMP runs its loops on one thread.
#pragma once

#include <opforge/aten.h>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace opforge {
inline thread_local int share_of_loop = 0;
}

namespace at {

namespace internal {
constexpr int64_t GRAIN_SIZE = 32768;
}

inline int64_t divup(int64_t x, int64_t y) { return (x + y - 1) / y; }
inline int get_num_threads() { OPFORGE_RETURN(int, "get_num_threads"); }
inline void set_num_threads(int count) { OPFORGE_WRITE("set_num_threads", count); }
inline int get_thread_num() { return opforge::share_of_loop; }

static inline bool in_parallel_region() {
#ifdef _OPENMP
  return omp_in_parallel();
#else
  return false;
#endif
}

template <typename Work>
void parallel_for(int64_t begin, int64_t end, [[maybe_unused]] int64_t grain_size, const Work& work) {
  if (begin >= end) return;
  const auto run = [&](int share, int64_t from, int64_t to) {
    const struct Share {
      int outer;
      ~Share() { opforge::share_of_loop = outer; }
    } mine{std::exchange(opforge::share_of_loop, share)};
    work(from, to);
  };
#ifdef _OPENMP
  const int64_t count = end - begin;
  if (const int threads = count > std::max<int64_t>(grain_size, 1) && !in_parallel_region() ? get_num_threads() : 1;
      threads > 1) {
    const opforge::NoGil others_may_use_tensors;
    std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
    {
      const int64_t shares =
          std::min<int64_t>(omp_get_num_threads(), grain_size > 0 ? divup(count, grain_size) : count);
      const int64_t size = divup(count, shares), from = begin + omp_get_thread_num() * size;
      try {
        if (from < end) run(omp_get_thread_num(), from, std::min(end, from + size));
      } catch (...) {
#pragma omp critical(opforge_failure)
        if (!failure) failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
    return;
  }
#endif
  run(0, begin, end);
}

template <typename T, typename Work, typename Combine>
T parallel_reduce(int64_t begin, int64_t end, int64_t grain_size, const T identity, const Work& work,
                  const Combine& combine) {
  if (begin >= end) return identity;
  std::vector<std::optional<T>> parts(get_num_threads());
  parallel_for(begin, end, grain_size,
               [&](int64_t from, int64_t to) { parts[get_thread_num()] = work(from, to, identity); });
  if (parts.size() == 1 || !parts[1]) return *parts[0];
  T result = identity;
  for (const auto& part : parts) result = combine(result, part.value_or(identity));
  return result;
}

}  // namespace at

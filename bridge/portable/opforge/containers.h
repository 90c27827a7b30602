// c10's containers, over the standard ones. Copies of a List or a Dict share their items, as in ATen.
#pragma once

#include <opforge/values.h>

#include <memory>
#include <unordered_map>
#include <vector>

namespace c10 {

template <typename T, unsigned Inline = 0>
struct SmallVector : std::vector<T> {
  using std::vector<T>::vector;
  SmallVector() = default;
  explicit SmallVector(ArrayRef<T> items) : std::vector<T>(items.begin(), items.end()) {}
  template <typename Iterator, std::enable_if_t<!std::is_integral_v<Iterator>, int> = 0>
  void append(Iterator first, Iterator last) {
    this->insert(this->end(), first, last);
  }
  void append(std::initializer_list<T> items) { append(items.begin(), items.end()); }
};

using DimVector = SmallVector<int64_t, 5>;

template <typename T>
class List {
 public:
  List() = default;
  List(std::initializer_list<T> items) { items_->assign(items); }
  explicit List(ArrayRef<T> items) { items_->assign(items.begin(), items.end()); }

  size_t size() const { return items_->size(); }
  bool empty() const { return items_->empty(); }
  decltype(auto) operator[](size_t index) const { return items_->at(index); }
  T get(size_t index) const { return items_->at(index); }
  auto begin() const { return items_->begin(); }
  auto end() const { return items_->end(); }
  std::vector<T> vec() const { return *items_; }
  void reserve(size_t count) const { items_->reserve(count); }
  void push_back(T item) const { items_->push_back(std::move(item)); }

 private:
  std::shared_ptr<std::vector<T>> items_ = std::make_shared<std::vector<T>>();
};

// Keeps the order in which its keys came.
template <typename Key, typename Value>
class Dict {
 public:
  class Entry {
   public:
    Entry(Key key, Value value) : key_(std::move(key)), value_(std::move(value)) {}
    const Key& key() const { return key_; }
    const Value& value() const { return value_; }

   private:
    Key key_;
    Value value_;
  };

  size_t size() const { return shared_->entries.size(); }
  bool empty() const { return size() == 0; }
  auto begin() const { return shared_->entries.begin(); }
  auto end() const { return shared_->entries.end(); }
  bool contains(const Key& key) const { return shared_->places.count(key); }
  auto find(const Key& key) const { return contains(key) ? begin() + shared_->places.at(key) : end(); }
  Value at(const Key& key) const { return shared_->entries[shared_->places.at(key)].value(); }

  auto insert(const Key& key, const Value& value) const {
    const auto [place, is_new] = shared_->places.emplace(key, size());
    if (is_new) shared_->entries.emplace_back(key, value);
    return std::make_pair(begin() + place->second, is_new);
  }
  auto insert_or_assign(const Key& key, const Value& value) const {
    const auto found = insert(key, value);
    *found.first = Entry(key, value);
    return found;
  }

 private:
  struct Shared {
    std::vector<Entry> entries;
    std::unordered_map<Key, size_t> places;
  };
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

template <typename T>
struct IntegerRange {
  struct Iterator {
    T operator*() const { return value; }
    void operator++() { ++value; }
    bool operator!=(Iterator end) const { return value < end.value; }
    T value;
  };
  Iterator begin() const { return {first}; }
  Iterator end() const { return {limit}; }
  T first, limit;
};

template <typename First, typename T, std::enable_if_t<std::is_integral_v<First> && std::is_integral_v<T>, int> = 0>
IntegerRange<T> irange(First first, T limit) {
  return {static_cast<T>(first), limit};
}
template <typename T>
IntegerRange<T> irange(T limit) {
  return irange(T(), limit);
}

}  // namespace c10

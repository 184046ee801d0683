#pragma once

#include <cstddef>

namespace regraft {

template <class T>
class Linked;

// The base of an item of a Linked list.
template <class T>
class Link {
 public:
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  T* previous() const { return previous_; }
  T* next() const { return next_; }

 private:
  friend T;
  friend class Linked<T>;
  Link() = default;

  T* previous_ = nullptr;
  T* next_ = nullptr;
};

// An intrusive list. It does not own its items.
template <class T>
class Linked {
 public:
  struct Iterator {
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    T* item = nullptr;

    T& operator*() const { return *item; }
    Iterator& operator++() {
      item = item->next();
      return *this;
    }
    Iterator operator++(int) {
      const Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator&) const = default;
  };

  Iterator begin() const { return {first_}; }
  Iterator end() const { return {}; }
  T* first() const { return first_; }
  T* last() const { return last_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // At the end if `before` is null.
  void insert(T& item, T* before) {
    item.next_ = before;
    item.previous_ = before ? before->previous_ : last_;
    (item.previous_ ? item.previous_->next_ : first_) = &item;
    (before ? before->previous_ : last_) = &item;
    ++size_;
  }

  void remove(T& item) {
    (item.previous_ ? item.previous_->next_ : first_) = item.next_;
    (item.next_ ? item.next_->previous_ : last_) = item.previous_;
    item.previous_ = item.next_ = nullptr;
    --size_;
  }

 private:
  T* first_ = nullptr;
  T* last_ = nullptr;
  size_t size_ = 0;
};

}  // namespace regraft

#include "regraft/core/text/lexer.h"

#include <charconv>

#include "regraft/core/limits.h"

namespace regraft {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
char at(std::string_view text, size_t index) { return index < text.size() ? text[index] : '\0'; }

size_t word_length(std::string_view text) {
  if (!is_letter(at(text, 0))) return 0;
  for (size_t length = 1;;) {
    const size_t joint = text.substr(length).starts_with("::") ? 2 : at(text, length) == '.';
    if (!is_letter(at(text, length + joint)) && !is_digit(at(text, length + joint))) return length;
    length += joint + 1;
  }
}

size_t number_length(std::string_view text) {
  double ignored = 0;
  return is_digit(at(text, 0)) ? std::from_chars(text.data(), text.data() + text.size(), ignored).ptr - text.data() : 0;
}

size_t mark_length(std::string_view text) {
  for (const std::string_view mark : {"...", "->", "==", "!=", "<=", ">="}) {
    if (text.starts_with(mark)) return mark.size();
  }
  return 1;
}

}  // namespace

bool is_plain_word(std::string_view text) { return !text.empty() && word_length(text) == text.size(); }

std::string_view without_signature(std::string_view text, std::string_view file) {
  const bool is_wide = text.substr(0, 4).contains('\0') || text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
  require(!is_wide, "{}:1:1: this is UTF-16 or binary data; save it as UTF-8 text", file);
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

Lexer::Lexer(std::string_view text, std::string file, int first_line)
    : rest_(without_signature(text, file)), file_(std::move(file)), location_{first_line, 1} {
  // Room for the deepest look ahead, so that a peeked token stays put.
  ahead_.reserve(16);
}

Lexer::Nesting::Nesting(Lexer& lexer) : lexer_(lexer) {
  if (lexer.depth_ == kMaxTextNesting) lexer.fail_at(lexer.peek().location, "this is nested too deeply");
  ++lexer.depth_;
}

const Token& Lexer::peek(size_t ahead) {
  while (ahead_.size() <= ahead) ahead_.push_back(scan());
  return ahead_[ahead];
}

Token Lexer::take() {
  peek();
  Token token = std::move(ahead_.front());
  ahead_.erase(ahead_.begin());
  return token;
}

bool Lexer::accept(std::string_view spelling) {
  if (!peek().is(spelling)) return false;
  take();
  return true;
}

void Lexer::expect(std::string_view spelling) {
  if (!accept(spelling)) expected(str("'{}'", spelling));
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (peek().kind != kind) expected(what);
  return take();
}

void Lexer::fail_at(Location location, std::string_view message) const { fail("{}: {}", place(location), message); }

void Lexer::expected(std::string_view what) {
  const Token& found = peek();
  fail_at(found.location,
          str("expected {}, found {}", what, at_end() ? "the end of the text" : str("'{}'", found.text)));
}

std::string Lexer::advance(size_t count) {
  const std::string_view taken = rest_.substr(0, count);
  for (size_t k = 0; k < taken.size(); ++k) {
    if (taken[k] == '\n' || (taken[k] == '\r' && at(rest_, k + 1) != '\n')) {
      location_ = {location_.line + 1, 1};
    } else if ((taken[k] & 0xC0) != 0x80) {
      ++location_.column;
    }
  }
  rest_.remove_prefix(taken.size());
  return std::string(taken);
}

void Lexer::skip_blanks() {
  while (true) {
    advance(rest_.find_first_not_of(" \t\r\n"));
    if (!rest_.starts_with('#')) return;
    advance(rest_.find_first_of("\r\n"));
  }
}

std::string Lexer::scan_quoted(char quote) {
  const Location start = location_;
  advance(1);
  std::string text;
  while (true) {
    text += advance(rest_.find_first_of(std::string{quote, '\\', '\n'}));
    if (rest_.empty() || rest_[0] == '\n') fail_at(start, str("this {} is never closed", quote));
    const Location escape_start = location_;
    if (advance(1)[0] == quote) return text;
    const std::string escape = advance(at(rest_, 0) == 'x' ? 3 : 1);
    unsigned char code = 0;
    if (escape == "n" || escape == "t") {
      text += escape == "n" ? '\n' : '\t';
    } else if (escape == "\\" || escape == "\"" || escape == "`") {
      text += escape;
    } else if (escape.size() == 3 && std::from_chars(&escape[1], &escape[3], code, 16).ptr == &escape[3]) {
      text += static_cast<char>(code);
    } else {
      fail_at(escape_start, R"(expected one of \\ \" \` \n \t \xHH)");
    }
  }
}

Token Lexer::scan() {
  using enum Token::Kind;
  skip_blanks();
  Token token{.location = location_, .starts_line = location_.line != last_token_line_};
  last_token_line_ = location_.line;
  if (rest_.empty()) return token;
  const char first = rest_[0];
  if (first == '"' || first == '`') {
    token.kind = first == '"' ? String : Word;
    token.is_quoted = true;
    token.text = scan_quoted(first);
  } else if (const size_t length = word_length(rest_) + number_length(rest_)) {
    token.kind = is_digit(first) ? Number : Word;
    token.text = advance(length);
  } else if (first > ' ' && first <= '~') {
    token.kind = Mark;
    token.text = advance(mark_length(rest_));
  } else {
    fail_at(location_, str("byte 0x{:02x} is not plain ASCII (a curly quote or a no-break space?); such characters "
                           "belong in comments, strings and `backquoted` names",
                           static_cast<unsigned char>(first)));
  }
  return token;
}

}  // namespace regraft

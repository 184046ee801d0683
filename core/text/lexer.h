#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "regraft/core/error.h"

namespace regraft {

struct Location {
  int line = 1;
  int column = 1;
};

struct Token {
  enum class Kind {
    Word,    // letters, digits and _, with "." or "::" between them; also a name in `backquotes`
    Number,  // with no sign
    String,  // in double quotes, with \\ \" \n \t and \xHH
    Mark,    // one character, or one of -> == != <= >= ...
    End,
  };

  Kind kind = Kind::End;
  // Without quotes, and with escapes resolved.
  std::string text;
  Location location;
  // A backquoted word is never a keyword.
  bool is_quoted = false;
  bool starts_line = false;

  // Whether this is the given keyword or mark.
  bool is(std::string_view spelling) const {
    return (kind == Kind::Mark || (kind == Kind::Word && !is_quoted)) && text == spelling;
  }
};

// The tokens of graphs and of rules. A comment runs from # to the end of the line.
// Every Error reads "file:line:column: message".
class Lexer {
 public:
  // `first_line` numbers a text that was cut from a larger file.
  Lexer(std::string_view text, std::string file, int first_line = 1);

  const Token& peek(size_t ahead = 0);
  Token take();
  bool at_end() { return peek().kind == Token::Kind::End; }
  // Takes the keyword or mark if it is next.
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  // `what` names it in the error: "expected a rule's name, found ...".
  Token expect(Token::Kind kind, std::string_view what);

  // Calls `parse_item` for each item of a comma-separated list, and takes `closer`.
  template <class ParseItem>
  void each_item(std::string_view closer, ParseItem parse_item) {
    while (!accept(closer)) {
      parse_item();
      if (!accept(",") && !peek().is(closer)) expected(str("',' or '{}'", closer));
    }
  }

  // Held by a parser while it recurses, so that absurd nesting is an error and not a crash.
  class Nesting {
   public:
    explicit Nesting(Lexer& lexer);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --lexer_.depth_; }

   private:
    Lexer& lexer_;
  };

  std::string place(Location location) const { return str("{}:{}:{}", file_, location.line, location.column); }
  [[noreturn]] void fail_at(Location location, std::string_view message) const;
  [[noreturn]] void expected(std::string_view what);

 private:
  Token scan();
  void skip_blanks();
  std::string scan_quoted(char quote);
  std::string advance(size_t count);

  std::string_view rest_;
  std::string file_;
  Location location_;
  int last_token_line_ = 0;
  int depth_ = 0;
  std::vector<Token> ahead_;
};

// The text without its byte order mark. Throws an Error if it is not UTF-8.
std::string_view without_signature(std::string_view text, std::string_view file);

// Whether the lexer reads this as one unquoted word.
bool is_plain_word(std::string_view text);

}  // namespace regraft

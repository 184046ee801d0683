#pragma once

#include <string>
#include <string_view>

// Text from a model, which may hold any bytes, made fit to show.
namespace regraft::pictures {

// One line of valid UTF-8. Control characters, marks that turn the direction of writing and stray bytes become \n, \t
// and \xHH.
std::string legible(std::string_view text);

// Of legible text, in a font of fixed width.
size_t columns_of(std::string_view text);
// Legible, with "…" for the middle of what is wider than `columns`.
std::string clipped(std::string_view text, size_t columns);

// Legible, for the content or a quoted attribute of an HTML or XML element.
std::string markup(std::string_view text);

}  // namespace regraft::pictures

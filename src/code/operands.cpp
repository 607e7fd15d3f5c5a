#include "code/operands.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/text.h"

namespace prof {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

bool is_predicate(std::string_view operand) {
  return operand.starts_with("P") || operand.starts_with("!P") || operand.starts_with("UP") ||
         operand.starts_with("!UP");
}

/// Each register in the operand stands for `width` consecutive ones, or for two if it is written as "R2.64".
void add_registers(std::string_view operand, unsigned width, std::set<unsigned>& registers) {
  for (size_t at = operand.find('R'); at != std::string_view::npos; at = operand.find('R', at + 1)) {
    unsigned number = 0;
    const auto [end, error] = std::from_chars(operand.begin() + at + 1, operand.end(), number);
    if (error != std::errc() || (at > 0 && std::isalpha(static_cast<unsigned char>(operand[at - 1])) != 0)) continue;
    const unsigned count = std::string_view(end, operand.end()).starts_with(".64") ? 2 : width;
    for (unsigned i = 0; i < count; ++i) registers.insert(number + i);
  }
}

}  // namespace

Operands::Operands(std::string_view text) {
  const auto take_word = [&] {
    const std::string_view word = text.substr(0, text.find(' '));
    text = trimmed(text.substr(word.size()));
    return word;
  };
  if (text.starts_with('@')) conditional = take_word() != "@PT";
  const std::vector<std::string> parts = split_list(take_word(), '.');
  const auto has = [&](std::string_view modifier) { return std::count(parts.begin(), parts.end(), modifier) > 0; };
  opcode = parts.front();
  const std::vector<std::string> operands = split_list(text);
  if (is_one_of(opcode, {"BRA", "CALL"})) {
    conditional = conditional || operands.size() > 1;
    const std::string& last = operands.back();
    if (uint32_t offset = 0; last.starts_with("0x") && !has("ABS")) {
      std::from_chars(last.data() + 2, last.data() + last.size(), offset, 16);
      target = offset;
    }
  }

  unsigned width = has("64") || is_one_of(opcode, {"DADD", "DMUL", "DFMA", "DSETP"}) ? 2 : 1;
  if (has("128")) width = 4;
  // The destination is the first operand, unless a predicate precedes it. A comparison writes only predicates.
  size_t result = is_predicate(operands.front()) && is_one_of(opcode, {"ATOM", "ATOMG", "SHFL", "LOP3", "LDG"}) ? 1 : 0;
  if (is_one_of(opcode, {"RET", "BRX", "CALL", "JMX", "NANOSLEEP", "WARPSYNC", "BAR"})) result = operands.size();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].find('[') != std::string::npos) {
      add_registers(operands[i], 1, addresses);
    } else if (i == result) {
      add_registers(operands[i], has("WIDE") ? 2 : width, written);
    } else {
      add_registers(operands[i], has("WIDE") && i + 1 == operands.size() ? 2 : width, inputs);
    }
  }
}

bool Operands::goes_to_memory() const {
  return is_one_of(opcode, {"LD",   "LDG",   "LDL",  "LDGSTS", "LDGDEPBAR", "LDGMC",   "ST",      "STG",    "STL",
                            "ATOM", "ATOMG", "RED",  "REDG",   "TEX",       "TLD",     "TLD4",    "TXD",    "TXQ",
                            "TMML", "SULD",  "SUST", "SUATOM", "SURED",     "UTMALDG", "UTMASTG", "UBLKCP", "SYNCS"});
}

bool Operands::falls_through() const { return conditional || !is_one_of(opcode, {"BRA", "BRX", "EXIT", "RET", "JMP"}); }

}  // namespace prof

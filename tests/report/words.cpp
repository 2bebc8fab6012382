// words ROUNDS: a C++ program to profile, with templates, containers and calls into libstdc++.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace text
{
template <typename Number> __attribute__((noinline)) std::string spell(Number number)
{
	std::ostringstream stream;

	stream << number << "th";
	return stream.str();
}
} // namespace text

int main(int, char **argv)
{
	std::map<std::string, int> counts;
	std::vector<std::string> words;

	for (int i = std::atoi(argv[1]); i > 0; i--) {
		words.push_back(i % 2 ? text::spell(i % 9973) : text::spell(i % 997 * 0.5));
		counts[words.back()]++;
	}
	std::sort(words.begin(), words.end());
	return counts.empty();
}

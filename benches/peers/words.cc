// Indexes the words of a file, with the containers that C++ programs mostly use.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>

struct Entry {
    std::string word;
    std::vector<long> places;
};

int main(int, char **arguments)
{
    std::map<std::string, std::shared_ptr<Entry>> index;
    std::ifstream file(arguments[1]);
    long place = 0;
    for (std::string word; file >> word; place++) {
        auto &entry = index[word];
        if (!entry)
            entry = std::make_shared<Entry>(Entry{word, {}});
        entry->places.push_back(place);
    }
    auto is_rarer = [](auto &a, auto &b) { return a.second->places.size() < b.second->places.size(); };
    std::cout << std::max_element(index.begin(), index.end(), is_rarer)->first << std::endl;
}

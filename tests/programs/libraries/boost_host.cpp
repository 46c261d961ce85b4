// Loses Boost.Compute vectors in two places. The arguments choose them: weights, residuals.
#include <boost/compute/container/vector.hpp>
#include <set>
#include <string>

namespace compute = boost::compute;

static void load_weights()
{
    new compute::vector<float>(4096); // WEIGHTS
}

static void keep_residual()
{
    new compute::vector<float>(1024); // RESIDUALS
}

int main(int count, char **words)
{
    std::set<std::string> chosen(words + 1, words + count);
    compute::vector<float> scratch(256);
    for (int step = 0; step < 6; step++) {
        if (chosen.count("weights"))
            load_weights();
        if (chosen.count("residuals"))
            keep_residual();
    }
}

// Loses ViennaCL vectors in two places. The arguments choose them: weights, residuals.
#define VIENNACL_WITH_OPENCL
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <set>
#include <string>
#include <viennacl/vector.hpp>

static void load_weights()
{
    new viennacl::vector<float>(4096); // WEIGHTS
}

static void keep_residual()
{
    new viennacl::vector<float>(1024); // RESIDUALS
}

int main(int count, char **words)
{
    std::set<std::string> chosen(words + 1, words + count);
    viennacl::vector<float> scratch(256);
    for (int step = 0; step < 6; step++) {
        if (chosen.count("weights"))
            load_weights();
        if (chosen.count("residuals"))
            keep_residual();
    }
    viennacl::backend::finish();
}

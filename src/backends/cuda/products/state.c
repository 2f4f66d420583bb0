#include "backends/cuda/products/state.h"

lt_status lt_cuda_load_products(lt_cuda_device *device, lt_error *error) {
    if (device->products)
        return LT_OK;
    lt_cudnn cudnn = {0};
    lt_cublas cublas = {0};
    LT_TRY(lt_cudnn_load(&cudnn, error));
    LT_TRY(lt_cublas_load(&cublas, error));
    if (!(device->products = LT_NEW(&device->zone, struct lt_cuda_products, 1)))
        return lt_out_of_memory(error);
    device->products->cudnn = cudnn;
    device->products->cublas = cublas;
    return LT_OK;
}

void lt_cuda_close_products(lt_cuda_device *device) {
    struct lt_cuda_products *products = device->products;
    if (!products)
        return;
    for (struct lt_plan_set *set = products->sets; set < products->sets + LT_PLAN_SETS; set++)
        for (int way = 0; way < LT_PLAN_WAYS; way++)
            lt_cudnn_release_plan(&products->cudnn, &set->ways[way].plan);
    if (products->cudnn.handle)
        products->cudnn.calls.cudnnDestroy(products->cudnn.handle);
    if (products->cublas.handle)
        products->cublas.calls.cublasDestroy_v2(products->cublas.handle);
    device->products = NULL;
}

//! `keras.ops.image`. Each function takes one image or a batch of them.

use super::call::{Given, call};
use super::{Keywords, operations, parameter};
use crate::prelude::*;

operations! {
    rgb_to_grayscale(images; data_format) = RGBToGrayscale;
    rgb_to_hsv(images; data_format) = RGBToHSV;
    hsv_to_rgb(images; data_format) = HSVToRGB;
    resize(images, size; interpolation antialias crop_to_aspect_ratio pad_to_aspect_ratio fill_mode fill_value data_format) = Resize;
    affine_transform(images, transform; interpolation fill_mode fill_value data_format) = AffineTransform;
    extract_patches(images, size; strides dilation_rate padding data_format) = ExtractPatches;
    extract_patches_3d(images, size; strides dilation_rate padding data_format) = ExtractPatches;
    reconstruct_patches(patches, size; output_size strides padding data_format reduction) = ReconstructPatches;
    map_coordinates(inputs, coordinates, order; fill_mode fill_value) = MapCoordinates;
    pad_images(images; top_padding left_padding bottom_padding right_padding target_height target_width data_format) = PadImages;
    crop_images(images; top_cropping left_cropping bottom_cropping right_cropping target_height target_width data_format) = CropImages;
    perspective_transform(images, start_points, end_points; interpolation fill_value data_format) = PerspectiveTransform;
    gaussian_blur(images; kernel_size sigma data_format) = GaussianBlur;
    elastic_transform(images; alpha sigma interpolation fill_mode fill_value seed data_format) = ElasticTransform;
    scale_and_translate(images, output_shape, scale, translation, spatial_dims, method; antialias) = ScaleAndTranslate;
    sobel_edges(images; data_format) = SobelEdges;
    ssim(image1, image2; max_val filter_size filter_sigma k1 k2 data_format) = SSIM;
}

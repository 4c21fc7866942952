//! Registers formulas at every SIMD level. Built-ins and users' ops go through the same macros.

/// Passes the arguments, then a level's name and type, to a macro, for each level of this architecture.
#[doc(hidden)]
#[macro_export]
macro_rules! __each_level {
    ($($argument:tt)*) => {
        #[cfg(target_arch = "x86_64")]
        $crate::__register_level!("avx512", Avx512, $($argument)*);
        #[cfg(target_arch = "x86_64")]
        $crate::__register_level!("avx2", Avx2, $($argument)*);
        #[cfg(target_arch = "aarch64")]
        $crate::__register_level!("neon", Neon, $($argument)*);
        $crate::__register_level!("scalar", Scalar, $($argument)*);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __register_level {
    ($name:literal, $level:ident, $op:ty, $part:expr, $($kernel:ident)::+) => {
        $crate::__private::inventory::submit!($crate::__private::Registration::new(
            $part.stub(),
            "cpu",
            $name,
            &const { $crate::__private::Registration::typed($part.stub(), |_, calls| {
                if const { $crate::__private::is_built($name) } {
                    // The loops are this op's, whichever op the caller names.
                    $($kernel)::+::<$op, $crate::__private::$level>($part, calls)
                } else {
                    ::core::result::Result::Err($crate::__private::not_built())
                }
            }) },
            ::core::stringify!($op),
        )
        .generated()
        .with_followers());
    };
}

/// Registers the kernels of an op, which follows its kind.
#[doc(hidden)]
#[macro_export]
macro_rules! __register {
    (rowwise $op:ty) => {
        $crate::__register!(@rowwise $op, <$op>::op());
        $crate::__register!(@reduction $op, <$op>::op().reduction());
        $crate::__register!(@pointwise $op, <$op>::op().pointwise());
    };
    ($kind:ident $op:ty) => {
        $crate::__register!(@$kind $op, <$op>::op());
    };
    (@$kind:ident $op:ty, $part:expr) => {
        const _: () = {
            use $crate::__private::$kind as __kernel;
            $crate::__each_level!($op, $part, __kernel);
        };
    };
}

// The unit tests would compile every kernel a second time.
#[cfg(not(test))]
const _: () = {
    use polyop_core::ops::__internal::copy;

    polyop_core::__builtin_ops!(__register);
    __each_level!(copy, copy::op(), crate::pointwise::copy_kernel);
};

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
    ($name:literal, $level:ident, $op:ty, $($kernel:ident)::+) => {
        $crate::__private::inventory::submit!($crate::__private::Registration::new(
            <$op>::op().stub(),
            "cpu",
            $name,
            &const { $crate::__private::Registration::typed(<$op>::op().stub(), |_, calls| {
                // The loops are this op's, whichever op the caller names.
                $($kernel)::+::<$op, $crate::__private::$level>(<$op>::op(), calls)
            }) },
            ::core::stringify!($op),
        )
        .generated()
        .with_followers());
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __register_pointwise {
    ($op:ty) => {
        const _: () = {
            use $crate::__private::pointwise as __kernel;
            $crate::__each_level!($op, __kernel);
        };
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __register_reduction {
    ($op:ty) => {
        const _: () = {
            use $crate::__private::reduction as __kernel;
            $crate::__each_level!($op, __kernel);
        };
    };
}

// The unit tests would compile every kernel a second time.
#[cfg(not(test))]
const _: () = {
    polyop_core::__builtin_pointwise!(__register_pointwise);
    polyop_core::__builtin_reductions!(__register_reduction);
    __each_level!(polyop_core::ops::__internal::copy, crate::pointwise::copy_kernel);
};

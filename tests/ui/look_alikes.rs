//! Traits of the user's that have the names of polyop's, and give `T::Mask` or a state another type.

mod own {
    pub trait Float: Copy {
        type Mask;
        fn as_mask(self) -> Self::Mask;
    }

    impl<T: polyop::lanes::Float> Float for T {
        type Mask = T;
        fn as_mask(self) -> T {
            self
        }
    }
}

#[polyop::pointwise]
fn wide_lanes_as_bools<T: own::Float>(x: T) -> T::Mask {
    x.as_mask()
}

#[polyop::reduction]
mod two_states {
    fn map<T: polyop::lanes::Float>(x: T) -> T::Mask {
        x.gt(0)
    }
    fn combine<T: polyop::lanes::Float>(a: T::Mask, b: T::Mask) -> T::Mask {
        a | b
    }
    fn finish<T: own::Float>(state: T::Mask) -> T::Mask {
        state
    }
}

#[polyop::pointwise(by_order)]
fn not_a_comparison<T: polyop::lanes::Float>(a: T, b: T) -> T {
    a + b
}

fn main() {}
